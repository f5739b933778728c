name: snake
num_envs: 256
solved_at: 20.0
size: 10
sight: 3
max_steps: 2000
