name: breakout
num_envs: 1024  # The number of parallel envs. A multi-agent env counts once, however many agents it
  # has.
solved_at: 850.0  # The mean return at which the env counts as solved.
max_steps: 12000  # An episode is truncated after this many steps.
