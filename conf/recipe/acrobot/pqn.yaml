# @package _global_
total_steps: 300_000

env:
  num_envs: 32

algo:
  minibatch_size: 128
  q_lambda: 0.9
  reward_scale: 0.1

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    scale: [1, 1, 1, 1, 0.4, 0.2]

eval:
  greedy: true
