name: python
id: ???  # A subclass of `runner.Env`, as `MODULE:CLASS`. Each parameter that the class declares
  # becomes another key under `env`.
compile: true  # Whether Numba compiles the class. With `false`, it runs in plain Python, where a
  # debugger can reach it.
num_envs: 256
solved_at: null
