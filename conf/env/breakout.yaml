name: breakout
num_envs: 1024
max_steps: 12000
