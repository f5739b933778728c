name: cpp
source: ???  # The path of the env's header. Each parameter that the header declares becomes another
  # key under `env`.
num_envs: 256
solved_at: null
