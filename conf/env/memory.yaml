defaults:
  - override /policy@_global_.policy: mingru

name: memory
num_envs: 256
solved_at: 0.95
length: 10
spare_steps: 20
