name: forage
num_envs: 16
# The mean of the scripted agents in tests/envs/test_forage.py, over 4,096 worlds.
solved_at: 44.67
size: 32
agents: 16
food: 64
sight: 3
max_steps: 128
