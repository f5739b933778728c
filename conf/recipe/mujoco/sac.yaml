# @package _global_
total_steps: 200_000

env:
  num_envs: 8
  workers: 0

algo:
  horizon: 16
  updates_per_step: 0.25
  minibatch_size: 128
  learning_starts: 5000
  capacity: 1_000_000
  n_step: 3
  learning_rate: 0.001
  critic_hidden_size: 128
  temperature: 0.01
  policy_delay: 2

policy:
  hidden_size: 128
  scaling:
    kind: running

eval:
  greedy: true
  episodes: 16
