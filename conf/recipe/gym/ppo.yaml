# @package _global_
# A start for any Gymnasium env. Its steps are dear, so each is fitted several times.
total_steps: 100_000

algo:
  horizon: 128
  minibatch_size: 256
  epochs: 4.0
  normalise_rewards: true
  learning_rate: 0.001

policy:
  scaling:
    kind: running

eval:
  episodes: 64
