name: minatar_seaquest
num_envs: 256
solved_at: null
sticky: 0.1  # The probability that a step repeats the last action in place of the chosen one.
ramp: 1  # With 0, the game does not get harder as an episode goes on.
max_steps: 10000
