# @package _global_
defaults:
  - /recipe/untuned/native_game/ppo@_global_
  - _self_

self_play: true
