# @package _global_
total_steps: 500_000

algo:
  gamma: 0.97
  reward_scale: 0.02

policy:
  scaling:
    kind: fixed
    scale: [1, 1, 0.3]

eval:
  greedy: true
