name: quadrotor
compile: true
num_envs: 256
solved_at: 210.0
mass: 1.0  # The mass of the quadrotor, in kg.
max_thrust: 5.0  # The thrust of one rotor for an action of 1, in N.
drag: 0.1  # The air's drag on the body, in N s/m.
start_spread: 1.5  # Along each axis, the quadrotor starts at most this far from the target, in m.
dt: 0.02  # The duration of one step, in s.
max_steps: 250
