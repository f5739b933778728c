# @package _global_
# Random play all but never arrives, and until it does every return is the same. The large learning
# rate, the tanh and the magnified speed are what find the goal.
total_steps: 500_000

algo:
  reward_scale: 0.03
  learning_rate: 0.012

policy:
  activation: tanh
  separate_critic: true
  scaling:
    kind: fixed
    offset: [-0.52, 0]
    scale: [3, 150]

eval:
  greedy: true
