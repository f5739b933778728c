name: mountain_car
num_envs: 128
solved_at: -120.0
force: 0.001  # the speed that a push adds in a step
gravity: 0.0025  # the speed that the steepest slope takes in a step
max_steps: 200
