# @package _global_
# For an env whose steps are expensive: it takes four times as many gradient steps for each of them.
defaults:
  - /recipe/mujoco/sac
  - _self_

total_steps: 100_000

algo:
  horizon: 4
  updates_per_step: 0.5
  learning_starts: 2000
  capacity: 30_000
  target_share: 0.2

policy:
  scaling:
    kind: running  # Without it, Walker2d can spend all its steps on falling forward.
    min_deviation: 1.0  # Ant learns slowly if its contact forces are magnified.
