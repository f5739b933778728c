# @package _global_
# These are the settings that the five MinAtar games share.
total_steps: 6_000_000

algo:
  minibatch_size: 512
  epochs: 1.0
  exploration_end: 0.02
  learning_rate: 0.002
  optimiser:
    muon_rate: 3.0

policy:
  scaling:
    kind: none

eval:
  greedy: true
