# @package _global_
defaults:
  - minatar/ppo
  - _self_
