# @package _global_
total_steps: 150_000

env:
  num_envs: 32

algo:
  minibatch_size: 128
  q_lambda: 0.95
  reward_scale: 0.1
  exploration_end: 0.2  # With 0.05, some seeds end below the threshold.
  learning_rate: 0.001

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    scale: [1, 1, 10, 1]

eval:
  greedy: true
