name: bit_flip
num_envs: 256
# The best possible mean return is -9. This threshold requires reaching over 90% of the goals.
solved_at: -9.5
bits: 20  # The number of bits in the state, and in the goal.
