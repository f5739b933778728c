name: g2048
num_envs: 256
solved_at: 3000.0
four_chance: 0.1  # The probability that a new tile is a 4.
max_steps: 30000
