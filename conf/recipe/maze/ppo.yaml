# @package _global_
total_steps: 2_500_000

algo:
  gamma: 0.97
  reward_scale: 3.0
  entropy_weight: 0.02

policy:
  _target_: runner.policies.recurrent.Recurrent
  cell: mingru
  hidden_size: 32
  num_layers: 2
  activation: relu
  scaling:
    kind: fixed
    offset: [0.3]
    scale: [2]
