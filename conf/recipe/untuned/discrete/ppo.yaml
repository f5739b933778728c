# @package _global_
# This is a starting point for a Python env. Its steps are expensive, so PPO makes several epochs.
total_steps: 150_000

algo:
  horizon: 32
  minibatch_size: 128
  epochs: 8.0
  normalise_rewards: true
  # With less entropy or no KL limit, the policy often settles before it has found a sparse reward.
  entropy_weight: 0.04
  entropy_schedule: linear
  kl_limit: 0.03
  learning_rate: 0.002
  optimiser:
    name: adam  # Muon scores less than half as much on FrozenLake, whose rewards are noisy.

policy:
  hidden_size: 64
  activation: tanh  # With relu, most seeds stop exploring before they find Acrobot's goal.
  separate_critic: true

eval:
  episodes: 64
