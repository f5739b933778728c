name: probe
num_envs: 64
length: 1
actions: 2
truncate: 0
clock: 1
step_reward: 0.0
prize: 1.0
