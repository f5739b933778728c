name: acrobot
num_envs: 64
solved_at: -100.0
gravity: 9.8
torque: 1.0
goal_height: 1.0
max_steps: 500
