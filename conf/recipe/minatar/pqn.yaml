# @package _global_
total_steps: 6_000_000

algo:
  minibatch_size: 512
  epochs: 1.0
  learning_rate: 0.002
  exploration_end: 0.02
  optimiser:
    muon_rate: 3.0

policy:
  hidden_size: 128

eval:
  greedy: true
