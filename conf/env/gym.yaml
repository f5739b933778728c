name: gym
id: ???
kwargs: {}
num_envs: 16
max_steps: null
solved_at: null
