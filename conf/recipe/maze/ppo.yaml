# @package _global_
total_steps: 1_600_000

# The agent rarely reaches the goal at first. With smaller rewards or a smaller entropy bonus, some
# seeds learn nothing.
algo:
  gamma: 0.97
  reward_scale: 10.0
  value_weight: 0.3
  entropy_weight: 0.04
  entropy_schedule: cosine
  learning_rate: 0.008
  schedule: linear
  optimiser:
    muon_momentum: 0.7
    muon_rate: 5.0

policy:
  hidden_size: 32
  num_layers: 2
  activation: relu
  scaling:
    kind: fixed
    offset: [0.3]
    scale: [2]
