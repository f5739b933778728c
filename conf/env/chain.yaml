name: chain
num_envs: 128
solved_at: 375.0
links: 2  # rods in the chain
swing_up: 1  # 1: the chain starts hanging; 0: it starts upright, and must stay so
gravity: 9.81  # in m/s^2
force: 20.0  # on the cart at an action of 1, in N
cart_mass: 1.0  # in kg
link_mass: 0.1  # of each rod, in kg
link_length: 0.5  # of each rod, in m
cart_friction: 0.1  # viscous, in N s/m
joint_friction: 0.0005  # viscous, in N m s
track: 3.0  # from the middle to each end, in m
start_spread: 0.01  # each position, angle and speed starts up to this far from rest, uniformly
substeps: 2  # of the integration in a step; raise it for short or light links, or much friction
max_steps: 500
