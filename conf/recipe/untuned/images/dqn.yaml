# @package _global_
# This is a starting point for learning from images.
defaults:
  - override /policy: cnn

total_steps: 1_000_000

algo:
  updates_per_step: 0.06
  learning_starts: 20_000
  n_step: 3
  reward_clip: 1.0
  target_interval: 500
  learning_rate: 0.0002

eval:
  episodes: 32
  greedy: true
