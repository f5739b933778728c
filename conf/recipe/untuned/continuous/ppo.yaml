# @package _global_
# A start for continuous control in an env that Python steps.
defaults:
  - /recipe/untuned/discrete/ppo
  - _self_

total_steps: 1_000_000

algo:
  entropy_weight: 0.0

policy:
  separate_critic: true
