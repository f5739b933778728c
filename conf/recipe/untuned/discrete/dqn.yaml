# @package _global_
# A start for an env that Python steps: its steps are dear, so more updates follow each.
total_steps: 150_000

algo:
  n_step: 8
  reward_scale: 0.1

policy:
  hidden_size: 64

eval:
  greedy: true
  episodes: 64
