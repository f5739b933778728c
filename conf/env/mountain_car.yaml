name: mountain_car
num_envs: 128
solved_at: -120.0
force: 0.001  # The velocity that a push adds in one step.
gravity: 0.0025  # The velocity that the steepest slope removes in one step.
max_steps: 200
