# @package _global_
# docs/control.md explains the curriculum. Evaluations use the task itself, with no help and no costs.
defaults:
  - override /algo: fqi

total_steps: 250_000

env:
  num_envs: 8
  links: 6
  swing_up: 0
  force: 100.0
  step_seconds: 0.005
  substeps: 1
  max_steps: 2000
  start_spread: 0.001
  solved_at: 1900.0

curriculum:
  assist: {values: [28.0, 12.0, 4.0, 1.0, 0.0, 0.0]}
  max_steps: {values: [512], eval: 2000}
  start_spread: {values: [1.0e-6], eval: 0.001}
  angle_cost: {values: [1.0e+6], eval: 0.0}
  position_cost: {values: [1.0e+5], eval: 0.0}
  action_cost: {values: [1.0e+6, 1.0e+8], steps: [200_000, 230_000], eval: 0.0}

algo:
  horizon: 512
  gamma: 0.9999

policy:
  num_layers: 0
  initial_log_deviation: -9.5
  scaling:
    kind: fixed
    scale: [1, 1, 1, 0, 1]  # Near upright, the cosines carry no information.
    repeats: [1, 1, '${env.links}', '${env.links}', '${env.links}']

eval:
  episodes: 1024  # about 3% of the start states cannot be caught, and the threshold allows 5%
  greedy: true
