# Your own header. Its parameters are further keys here.
name: cpp
source: ???
num_envs: 256
solved_at: null
