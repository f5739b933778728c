# @package _global_
total_steps: 1_000_000

# The agent rarely finds the prize at first. The reward must be large enough to outweigh the noise
# of the untrained critic, and the policy must stay random until it finds the prize.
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
