name: minatar_space_invaders
num_envs: 256
solved_at: 131.0
sticky: 0.1  # The probability that a step repeats the last action in place of the chosen one.
ramp: 1  # With 0, the game does not get harder as an episode goes on.
all_actions: 0  # With 1, the game has all six actions, like MinAtar's v0 ids.
max_steps: 10000
