# @package _global_
# docs/breakout.md explains why it needs algo.action_gap.
total_steps: 12_000_000

env:
  num_envs: 128

algo:
  updates_per_step: 0.002
  minibatch_size: 512
  learning_starts: 20_000
  capacity: 300_000
  gamma: 0.99  # At 0.997, the agent loses more balls.
  n_step: 16
  action_gap: 0.97
  loss: huber
  priority_alpha: 0.1
  reward_clip: 1.0
  reward_scale: 0.5
  noisy_deviation: 0.02
  exploration_start: 0.3
  exploration_end: 0.02
  learning_rate: 0.0007
  optimiser:
    name: muon

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    offset: [0.45, 0.9455, 0.47, 0.5, 0, 0, 0.2, 0.5, 0.5, 0.75, 0.5]
    scale: [21, 1, 16, 2.5, 160, 70, 2, 2, 3, 2.7, 0.05]
    repeats: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 108]

eval:
  greedy: true
