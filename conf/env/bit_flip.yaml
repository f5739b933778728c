name: bit_flip
num_envs: 256
# The best mean is -9, and this one needs over 90% of the goals.
solved_at: -9.5
bits: 20  # in the state and in the goal
