# @package _global_
total_steps: 1_000_000

# The first prizes are rare. They must outweigh the untrained critic's noise, and the policy must
# stay random until they come.
algo:
  gamma: 0.95
  gae_lambda: 1.0
  reward_scale: 5.0
  entropy_weight: 0.04

policy:
  hidden_size: 32
  num_layers: 1
  scaling:
    kind: fixed
    scale: [3]
