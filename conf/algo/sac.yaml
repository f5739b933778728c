_target_: runner.algos.sac.SAC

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
normalise_rewards: false  # Whether to also scale rewards so that the largest discounted return so
  # far is `algo.value_limit`.
priority_alpha: 0.0
priority_beta: 0.4
priority_epsilon: 1.0e-6
hindsight: none
hindsight_share: 0.8

target_interval: 1
target_share: 0.01

critic_hidden_size: 64  # The width of each critic's hidden layers.
critic_num_layers: 2  # The number of hidden layers in each critic.
critic_kind: plain  # The critics' layers. `plain` is a ReLU network, `layer_norm` has a LayerNorm
  # before each ReLU, and in `residual` each hidden layer after the first is a residual block.
atoms: 1  # With 1, each critic predicts a Q-value. With more, it predicts a distribution over that
  # many evenly spaced returns, as in C51.
value_limit: 5.0  # The atoms run from minus this value to plus it.
temperature: 0.2  # The initial temperature (alpha), which is the coefficient of the entropy.
learn_temperature: true  # Whether to tune the temperature so that the entropy approaches
  # `algo.target_entropy`.
target_entropy: auto  # The target entropy. `auto` is the number of action dimensions times
  # `algo.entropy_per_dimension`.
entropy_per_dimension: -1.0  # The target entropy for each action dimension, with
  # `algo.target_entropy=auto`.
policy_delay: 1  # The number of the critics' gradient steps for each one of the policy.

learning_rate: 0.003
schedule: cosine
optimiser:
  name: adam
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-8
  max_gradient_norm: 10.0
  muon_momentum: 0.9
  muon_rate: 8.0
