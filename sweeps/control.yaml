# This sweep finds the PPO settings that solve a classic control env in the least time.
# Run it with `sweep=control env=acrobot`.
overrides: [env=cartpole, algo=ppo]
objective: time
trials: 100
trial_timeout: 120

space:
  total_steps: {distribution: log, low: 1e4, high: 1e6}
  algo.learning_rate: {distribution: log, low: 5e-4, high: 3e-2}
  algo.gamma: {distribution: logit, low: 0.9, high: 0.999}
  algo.gae_lambda: {distribution: logit, low: 0.7, high: 0.99}
  algo.entropy_weight: {distribution: log, low: 1e-4, high: 0.05}
  algo.horizon: {distribution: power_of_two, low: 16, high: 128}
  algo.minibatch_size: {distribution: power_of_two, low: 128, high: 512}
  env.num_envs: {distribution: power_of_two, low: 32, high: 256}
