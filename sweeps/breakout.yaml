# This sweep tunes PPO on Breakout in ten minutes. Most good recipes score about the same on a lucky
# seed, so it compares many finalists on many seeds to choose the winner.
overrides: [env=breakout, algo=ppo]
timeout: 600
trial_timeout: 120
finalists: 6
seeds: 10

space:
  algo.learning_rate: {distribution: log, low: 1e-4, high: 2e-2}
  algo.gamma: {distribution: logit, low: 0.9, high: 0.998}
  algo.gae_lambda: {distribution: logit, low: 0.7, high: 0.995}
  algo.entropy_weight: {distribution: log, low: 5e-4, high: 0.1}
  algo.clip: {distribution: uniform, low: 0.1, high: 0.4}
  algo.reward_scale: {distribution: log, low: 0.1, high: 2}
  algo.minibatch_size: {distribution: power_of_two, low: 256, high: 4096}
  env.num_envs: {distribution: power_of_two, low: 128, high: 1024}
