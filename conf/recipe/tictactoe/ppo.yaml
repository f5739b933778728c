# @package _global_
defaults:
  - /recipe/untuned/native_game/ppo@_global_
  - _self_

self_play: true
total_steps: 1_000_000

opponents:
  opening: 4

algo:
  gamma: 1.0
  gae_lambda: 0.5
  entropy_weight: 0.1

eval:
  episodes: 2048
  greedy: true
