# @package _global_
# This recipe swings up two links.
total_steps: 4_000_000

algo:
  horizon: 64
  minibatch_size: 1024
  gamma: 0.98
  reward_scale: 0.1
  entropy_weight: 0.003
  learning_rate: 0.006

policy:
  activation: tanh
  separate_critic: true
  scaling:
    kind: fixed
    scale: [0.3, 0.4, 1, 1, 0.5]
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  greedy: true
