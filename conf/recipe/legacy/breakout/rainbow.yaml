# @package _global_
total_steps: 30_000_000

env:
  num_envs: 128

algo:
  updates_per_step: 0.002
  minibatch_size: 512
  learning_starts: 20_000
  capacity: 1_000_000
  storage: bfloat16
  gamma: 0.985
  n_step: 10
  reward_clip: 1.0
  reward_scale: 0.15
  noisy_deviation: 0.1
  atoms: 21
  value_low: 0.0
  value_high: 6.0
  exploration_start: 0.1
  exploration_end: 0.005
  learning_rate: 0.0004
  optimiser:
    name: muon

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    offset: [0.45, 0.9455, 0.47, 0.5, 0, 0, 0.2, 0.5, 0.5, 0.75, 0.5]
    scale: [10, 1, 10, 6, 130, 130, 1, 1, 1, 2, 0.22]
    repeats: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 108]

eval:
  greedy: true
