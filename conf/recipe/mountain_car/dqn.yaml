# @package _global_
# Random actions almost never reach the goal. The agent explores because its initial Q-values are
# too high (optimistic initialisation).
total_steps: 300_000

env:
  num_envs: 32

algo:
  updates_per_step: 0.02
  n_step: 8
  gamma: 0.98
  reward_scale: 0.2
  learning_rate: 0.01
  exploration_start: 0.3
  exploration_end: 0.01

policy:
  hidden_size: 64
  activation: tanh
  scaling:
    kind: fixed
    offset: [-0.52, 0]
    scale: [3, 60]

eval:
  greedy: true
