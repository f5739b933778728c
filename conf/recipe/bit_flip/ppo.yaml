# @package _global_
total_steps: 1_000_000

# PPO learns only from goals that it reaches by chance, which takes few bits.
env:
  bits: 8
  solved_at: -3.25

algo:
  reward_scale: 0.2

policy:
  hidden_size: 64
  scaling:
    kind: fixed
    offset: [0.5]
    scale: [2]

# The best mean is only 0.23 above the threshold, which is near the noise of 256 episodes.
eval:
  episodes: 4096
