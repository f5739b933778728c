name: cpp
source: ???  # the header's path; the parameters that it declares are further keys
num_envs: 256
solved_at: null
