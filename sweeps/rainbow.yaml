# This sweep tunes Rainbow on any env with discrete actions. Run it with `sweep=rainbow
# env=acrobot`.
overrides: [env=cartpole, algo=rainbow]
trials: 60

space:
  algo.learning_rate: {distribution: log, low: 1e-4, high: 1e-2}
  algo.gamma: {distribution: logit, low: 0.9, high: 0.998}
  algo.n_step: {distribution: integer, low: 1, high: 8}
  algo.target_interval: {distribution: log, low: 10, high: 1000}
  algo.priority_alpha: {distribution: uniform, low: 0.2, high: 0.8}
  algo.noisy_deviation: {distribution: log, low: 0.1, high: 1}
  algo.reward_scale: {distribution: log, low: 0.01, high: 2}
  algo.minibatch_size: {distribution: power_of_two, low: 32, high: 256}
