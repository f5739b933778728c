# @package _global_
# This is a starting point for learning from images. It is based on the Atari settings of Gallici
# et al. (2024).
defaults:
  - override /policy: cnn

total_steps: 1_000_000

algo:
  minibatch_size: 128
  reward_clip: 1.0
  exploration_end: 0.01
  exploration_share: 0.1
  learning_rate: 0.00025

eval:
  episodes: 32
  greedy: true
