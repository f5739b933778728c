defaults:
  - override /policy@_global_.policy: mingru

name: memory
num_envs: 256
solved_at: 0.95
length: 10  # The number of steps from the sign to the junction.
spare_steps: 20  # An episode is truncated after `length + 1 + spare_steps` steps.
