name: forage
num_envs: 16
# The mean of the scripted agents in tests/envs/test_forage.py, over 4,096 worlds.
solved_at: 44.67
size: 32  # the grid's side, in cells
agents: 16  # in a world
food: 64  # pieces in a world, but on at most half of the cells
sight: 3  # of the view, in cells each way
max_steps: 128
