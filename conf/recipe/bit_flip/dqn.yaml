# @package _global_
total_steps: 300_000

env:
  num_envs: 64

algo:
  hindsight: future
  updates_per_step: 0.02
  minibatch_size: 128
  capacity: 300_000
  storage: bfloat16
  gamma: 0.85
  duelling: true
  learning_rate: 0.006

policy:
  hidden_size: 256
  num_layers: 1
  scaling:
    kind: fixed
    offset: [0.5]
    scale: [2]

eval:
  greedy: true
  episodes: 4096
