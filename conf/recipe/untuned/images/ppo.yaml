# @package _global_
# This is a starting point for learning from images. It is based on the Atari settings of Schulman
# et al. (2017).
defaults:
  - override /policy: cnn

total_steps: 1_000_000

algo:
  horizon: 64
  minibatch_size: 256
  epochs: 3.0
  normalise_rewards: true
  entropy_weight: 0.01
  learning_rate: 0.0005

eval:
  episodes: 32
