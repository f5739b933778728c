_target_: runner.algos.td3.TD3

horizon: 4
updates_per_step: 0.25
minibatch_size: 64
learning_starts: 1000

capacity: 100_000
storage: auto
memory_budget: null

gamma: 0.99
n_step: 1
reward_clip: null
reward_scale: 1.0
priority_alpha: 0.0
priority_beta: 0.4
priority_epsilon: 1.0e-6
hindsight: none
hindsight_share: 0.8

target_interval: 1  # The number of the policy's gradient steps between updates of the target
  # networks.
target_share: 0.02

critic_hidden_size: 64  # The width of each critic's hidden layers.
critic_num_layers: 2  # The number of hidden layers in each critic.
policy_delay: 2  # The number of the critics' gradient steps for each one of the policy.
exploration_noise: 0.1  # The standard deviation of the Gaussian noise on the actions in a rollout,
  # on a scale where the action bounds are -1 and 1. Evaluation uses it too, unless
  # `eval.greedy=true`.
target_noise: 0.2  # The standard deviation of the noise on the target policy's actions (target
  # policy smoothing), on the same scale.
target_noise_clip: 0.5  # The noise of `algo.target_noise` is clipped to plus or minus this
  # value.

learning_rate: 0.001
schedule: cosine
optimiser:
  name: adam
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-8
  max_gradient_norm: 10.0
  muon_momentum: 0.9
  muon_rate: 8.0
