name: mountain_car
num_envs: 128
solved_at: -120.0
force: 0.001
gravity: 0.0025
max_steps: 200
