name: mountain_car_continuous
num_envs: 128
solved_at: 85.0
force: 0.0015
gravity: 0.0025
max_steps: 999
