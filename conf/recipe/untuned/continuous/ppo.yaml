# @package _global_
# This is a starting point for a Python env with continuous actions, or with an integer Box.
defaults:
  - /recipe/untuned/discrete/ppo
  - _self_

total_steps: 1_000_000

algo:
  entropy_weight: 0.0

policy:
  separate_critic: true
