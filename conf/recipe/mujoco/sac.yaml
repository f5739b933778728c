# @package _global_
total_steps: 700_000
overlap: true  # One core steps the simulator while the other learns.

env:
  num_envs: 8
  workers: 0

algo:
  horizon: 16
  updates_per_step: 0.125
  minibatch_size: 256
  learning_starts: 5000
  capacity: 100_000  # Ant learns faster from recent steps than from all of them.
  n_step: 2
  normalise_rewards: true
  reward_scale: 0.6  # This leaves atoms above the best return so far.
  learning_rate: 0.003
  target_share: 0.3
  critic_hidden_size: 96
  critic_kind: residual
  atoms: 51
  temperature: 0.01
  entropy_per_dimension: -0.5
  policy_delay: 2
  optimiser:
    name: muon
    muon_rate: 4.0

policy:
  hidden_size: 96
  layer_norm: true
  scaling:
    kind: none  # Ant learns more slowly with `running`.

eval:
  greedy: true
  episodes: 16
