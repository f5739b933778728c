name: pendulum
num_envs: 64
solved_at: -200.0
gravity: 10.0  # The gravitational acceleration, in m/s^2.
max_steps: 200
