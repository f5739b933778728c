name: mountain_car_continuous
num_envs: 128
solved_at: 85.0
force: 0.0015  # The velocity that an action of 1 adds in one step.
gravity: 0.0025  # The velocity that the steepest slope removes in one step.
max_steps: 999
