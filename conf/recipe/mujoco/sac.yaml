# @package _global_
total_steps: 200_000

env:
  num_envs: 8
  workers: 0

algo:
  horizon: 16
  updates_per_step: 0.2
  minibatch_size: 128
  learning_starts: 5000
  capacity: 1_000_000
  n_step: 3
  normalise_rewards: true
  learning_rate: 0.003
  target_share: 0.04
  critic_hidden_size: 128
  critic_kind: layer_norm
  atoms: 51
  temperature: 0.01
  policy_delay: 2

policy:
  hidden_size: 128
  layer_norm: true
  scaling:
    kind: running

eval:
  greedy: true
  episodes: 16
