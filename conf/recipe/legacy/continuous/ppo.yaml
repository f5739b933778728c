# @package _global_
# Release b8868d1 ships these settings as untuned/continuous/ppo.
defaults:
  - /recipe/legacy/discrete/ppo
  - _self_

total_steps: 1_000_000

algo:
  entropy_weight: 0.0

policy:
  separate_critic: true
