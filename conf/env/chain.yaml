name: chain
num_envs: 128
solved_at: 375.0
links: 2  # The number of links in the chain.
swing_up: 1  # With 1, the chain starts hanging down. With 0, it starts upright and must stay
  # upright.
gravity: 9.81  # The gravitational acceleration, in m/s^2.
force: 20.0  # The force on the cart for an action of 1, in N.
cart_mass: 1.0  # The mass of the cart, in kg.
link_mass: 0.1  # The mass of each link, in kg.
link_length: 0.5  # The length of each link, in m.
cart_friction: 0.1  # The viscous friction of the cart, in N s/m.
joint_friction: 0.0005  # The viscous friction of each joint, in N m s.
track: 3.0  # The distance from the middle of the track to each end, in m.
start_spread: 0.01  # Each position, angle and velocity starts at its resting value, plus uniform
  # noise of at most this size.
substeps: 2  # The number of integration steps in one env step. Raise it for short or light links,
  # or for high friction.
max_steps: 500
step_seconds: 0.02  # The simulated time of one env step, in s.
upright_share: 0.0  # With `env.swing_up=1`, the share of the episodes that start upright instead of
  # hanging. It is meant for a curriculum.
assist: 0.0  # While the chain is upright, every position, angle and velocity decays toward 0 at this
  # rate, in 1/s. It is meant for a curriculum that ends at 0.
angle_cost: 0.0  # Each reward is lowered by this times the sum of the links' squared angles.
position_cost: 0.0  # Each reward is lowered by this times the square of the cart's position.
action_cost: 0.0  # Each reward is lowered by this times the square of the action.
