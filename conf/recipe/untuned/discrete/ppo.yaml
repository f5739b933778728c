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
  activation: tanh  # with relu, most seeds stop exploring before they find Acrobot's goal

eval:
  episodes: 64
