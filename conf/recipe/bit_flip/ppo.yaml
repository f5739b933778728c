# @package _global_
total_steps: 250_000

# PPO learns only from goals that it reaches by chance, so the task must have few bits.
env:
  num_envs: 128
  bits: 8
  solved_at: -3.25

algo:
  gamma: 0.78
  gae_lambda: 0.63
  reward_scale: 0.2
  clip: 0.18
  value_weight: 0.3
  entropy_weight: 0.023
  entropy_schedule: linear
  learning_rate: 0.015
  schedule: linear
  optimiser:
    beta1: 0.8
    muon_momentum: 0.67
    muon_rate: 7.5

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    offset: [0.5]
    scale: [2]

# The best mean return is only 0.23 above the threshold, which is about the noise of 256 episodes.
eval:
  episodes: 4096
