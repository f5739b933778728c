defaults:
  - override /policy@_global_.policy: mingru

name: maze
num_envs: 256
solved_at: 0.9
size: 11  # the side, with the outer walls; an even size acts as the odd one below it
sight: 2  # of the view, in cells each way
max_steps: 100  # the time limit, which a larger maze needs raised
