_target_: runner.algos.pqn.PQN

horizon: 32  # The number of steps that each env takes in one rollout. The batch size is this times
  # `env.num_envs`.
minibatch_size: 512  # The number of samples in one gradient step, at most the batch size. If it
  # does not divide the batch size, the last minibatch is smaller.
epochs: 2.0

gamma: 0.99
q_lambda: 0.65  # The lambda of Peng's Q(lambda) returns. 0 gives one-step Q-learning.

reward_clip: null
reward_scale: 1.0
normalise_rewards: false

exploration_start: 1.0
exploration_end: 0.05
exploration_share: 0.2

learning_rate: 0.003
schedule: linear
optimiser:
  name: adam
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-8
  max_gradient_norm: 10.0
  muon_momentum: 0.9
  muon_rate: 8.0
