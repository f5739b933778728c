name: cartpole
num_envs: 256
solved_at: 475.0
gravity: 9.8  # The gravitational acceleration, in m/s^2.
force: 10.0  # The force of a push, in N.
cart_mass: 1.0  # The mass of the cart, in kg.
pole_mass: 0.1  # The mass of the pole, in kg.
pole_length: 1.0  # The full length of the pole, in m.
max_steps: 500
