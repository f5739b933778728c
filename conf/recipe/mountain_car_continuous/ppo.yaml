# @package _global_
total_steps: 60_000

algo:
  horizon: 16
  reward_scale: 0.1

policy:
  activation: tanh
  # With this much noise, most actions use full force whatever the mean is. So the policy cannot
  # learn to stand still before it has found the goal.
  initial_log_deviation: 1.0
  scaling:
    kind: fixed
    offset: [-0.52, 0]
    scale: [1, 150]

eval:
  greedy: true
