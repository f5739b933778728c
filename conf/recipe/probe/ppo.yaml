# @package _global_
total_steps: 100_000

policy:
  scaling:
    kind: none
