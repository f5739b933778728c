# @package _global_
# Random actions almost never reach the goal, and until they do, all returns are equal. The agent
# finds the goal thanks to the large learning rate, the tanh and the scaled-up velocity.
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
