defaults:
  - override /policy@_global_.policy: mingru

name: maze
num_envs: 256
solved_at: 0.9
size: 11
sight: 2
max_steps: 100
