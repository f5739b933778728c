_target_: runner.algos.ppo.PPO

horizon: 32
minibatch_size: 512
epochs: 1.0
kl_limit: null

gamma: 0.99
gae_lambda: 0.95
normalise_advantages: true
vtrace: false
vtrace_rho_clip: 1.0
vtrace_c_clip: 1.0
priority_alpha: 0.0
priority_beta: 0.4

reward_clip: null
reward_scale: 1.0
normalise_rewards: false

clip: 0.2
value_clip: null
value_weight: 1.0
entropy_weight: 0.005
entropy_schedule: constant

learning_rate: 0.003
schedule: cosine
optimiser:
  name: muon
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-8
  max_gradient_norm: 1.0
  muon_momentum: 0.9
  muon_rate: 8.0
