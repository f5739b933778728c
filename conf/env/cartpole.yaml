name: cartpole
num_envs: 256
solved_at: 475.0
gravity: 9.8  # in m/s^2
force: 10.0  # of a push, in N
cart_mass: 1.0  # in kg
pole_mass: 0.1  # in kg
pole_length: 1.0  # of the whole pole, in m
max_steps: 500
