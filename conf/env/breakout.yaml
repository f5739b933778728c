name: breakout
num_envs: 1024  # envs that play side by side; worlds, where each has several agents
solved_at: 850.0  # the mean return that counts as solved
max_steps: 12000  # an episode is truncated after this many steps
