defaults:
  - override /policy@_global_.policy: mingru

name: maze
num_envs: 256
solved_at: 0.9
size: 11  # The side length of the maze in cells, including the outer walls. An even size is rounded
  # down to an odd one.
sight: 2  # How many cells the agent sees in each direction.
max_steps: 100  # An episode is truncated after this many steps. Raise it for a larger maze.
