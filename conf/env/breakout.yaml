name: breakout
num_envs: 1024
solved_at: 850.0
max_steps: 12000
