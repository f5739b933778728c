# This sweep works for any env, algorithm and policy. Run it with `sweep=general env=pong`.
# A key that is marked `optional` is searched only if the run's config has that key.
trials: 100

space:
  algo.learning_rate: {distribution: log, low: 1e-4, high: 2e-2}
  algo.gamma: {distribution: logit, low: 0.9, high: 0.999, optional: true}
  algo.reward_scale: {distribution: log, low: 0.01, high: 3, optional: true}
  policy.hidden_size: {distribution: power_of_two, low: 32, high: 128, optional: true}
  # PPO
  algo.gae_lambda: {distribution: logit, low: 0.7, high: 0.99, optional: true}
  algo.entropy_weight: {distribution: log, low: 1e-4, high: 0.05, optional: true}
  algo.clip: {distribution: uniform, low: 0.1, high: 0.4, optional: true}
  # DQN, Rainbow and SAC
  algo.n_step: {distribution: integer, low: 1, high: 5, optional: true}
