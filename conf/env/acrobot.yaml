name: acrobot
num_envs: 64
solved_at: -100.0
gravity: 9.8  # The gravitational acceleration, in m/s^2.
torque: 1.0  # The torque on the middle joint, in N m.
goal_height: 1.0  # The height above the pivot that the tip must pass, in link lengths.
max_steps: 500
