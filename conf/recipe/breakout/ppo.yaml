# @package _global_
defaults:
  - breakout/starting
  - _self_
