name: gym
id: ???  # The env's id in its library. `MODULE:ID` names an env from your own module.
kwargs: {}  # Keyword arguments for the env. Set one with `env.kwargs.NAME=VALUE`.
wrappers: []  # The wrappers to apply. Each is a name, or a mapping with `name` and the wrapper's
  # keyword arguments. EnvPool takes no wrappers.
num_envs: 16
workers: auto  # The number of worker processes that step the envs. `auto` starts one for each
  # thread, and 0 steps the envs in the main process.
timeout: 60.0  # The run fails if a worker does not answer for this many seconds.
max_steps: null  # The time limit of an episode, in steps. `null` keeps the env's own limit.
  # PettingZoo envs do not take this key.
solved_at: null
reductions: {}  # How the numbers in the env's `info` become one value for each episode. Set one with
  # `env.reductions.KEY=sum`. The choices are `last`, which is the default, `sum`, `mean`, `max` and
  # `min`.
