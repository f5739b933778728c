# @package _global_
total_steps: 60_000_000

env:
  num_envs: 512
  links: 3

algo:
  horizon: 64
  minibatch_size: 4096
  reward_scale: 0.1
  entropy_weight: 0.01
  entropy_schedule: cosine
  learning_rate: 0.006

policy:
  hidden_size: 64
  activation: tanh
  separate_critic: true
  scaling:
    kind: fixed
    scale: [0.5, 0.4, 1, 1, 0.4]
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  greedy: true
