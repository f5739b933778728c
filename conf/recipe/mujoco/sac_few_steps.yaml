# @package _global_
# For an env whose steps are expensive: one gradient step follows each of them.
defaults:
  - /recipe/mujoco/sac
  - _self_

total_steps: 100_000

algo:
  horizon: 4
  updates_per_step: 1.0
  learning_starts: 2000
  target_share: 0.1
