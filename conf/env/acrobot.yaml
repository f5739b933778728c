name: acrobot
num_envs: 64
solved_at: -100.0
gravity: 9.8  # in m/s^2
torque: 1.0  # on the middle joint, in N m
goal_height: 1.0  # that the tip must pass, in links above the pivot
max_steps: 500
