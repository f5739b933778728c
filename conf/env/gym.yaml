name: gym
id: ???  # which env of that library; `MODULE:ID` names one of your own
kwargs: {}  # keywords for the env, each set as `env.kwargs.NAME=VALUE`
wrappers: []  # each is a name, or keys: `name` and the wrapper's keywords; not for EnvPool
num_envs: 16
workers: auto  # processes that step the envs; `auto` is one for each thread, and 0 is this process
timeout: 60.0  # seconds that a worker may be silent
max_steps: null  # the time limit; `null` leaves the env's own; not for PettingZoo
solved_at: null
