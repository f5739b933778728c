name: mountain_car_continuous
num_envs: 128
solved_at: 85.0
force: 0.0015  # the speed that an action of 1 adds in a step
gravity: 0.0025  # the speed that the steepest slope takes in a step
max_steps: 999
