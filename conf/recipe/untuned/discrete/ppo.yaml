# @package _global_
# A start for an env that Python steps: its steps are dear, so each is fitted several times.
total_steps: 150_000

algo:
  horizon: 64
  minibatch_size: 256
  epochs: 4.0
  normalise_rewards: true
  learning_rate: 0.001

policy:
  hidden_size: 64

eval:
  episodes: 64
