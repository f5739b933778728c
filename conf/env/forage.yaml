name: forage
num_envs: 16
# This is the mean return of the scripted agents in tests/envs/test_forage.py, over 4,096 worlds.
solved_at: 44.67
size: 32  # The side length of the grid, in cells.
agents: 16  # The number of agents in one world.
food: 64  # The number of pieces of food in one world. Food covers at most half of the cells.
sight: 3  # How many cells an agent sees in each direction.
max_steps: 128
