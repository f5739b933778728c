# @package _global_
# This recipe is barely tuned. Do not change it: `bench` uses it to measure steps per second.
total_steps: 6_000_000

algo:
  minibatch_size: 4096
  gamma: 0.98
  gae_lambda: 0.9
  reward_clip: 1.0
  reward_scale: 0.3
  clip: 0.3

policy:
  scaling:
    kind: fixed
    offset: [0.45, 0.9455, 0.47, 0.5, 0, 0, 0.2, 0.5, 0.5, 0.75, 0.5]
    scale: [8, 1, 8, 8, 100, 100, 1, 1, 1, 2, 0.3]
    repeats: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 108]
