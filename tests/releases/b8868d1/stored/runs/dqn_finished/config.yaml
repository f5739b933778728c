# format_version: 1
seed: 1
policy:
  _target_: runner.policies.mlp.MLP
  hidden_size: 8
  num_layers: 1
  activation: relu
  separate_critic: false
  initial_log_deviation: -0.5
  scaling:
    kind: auto
    offset: [0.0]
    scale: [1.0]
    repeats: null
eval:
  episodes: 64
  greedy: false
  max_steps: 100000
  interval: null
threads: 1
backend: auto
instruction_set: auto
inference_device: auto
precision: float32
compile: false
overlap: false
device:
  name: cpu
env:
  name: gym
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  num_envs: 8
  workers: 0
  timeout: 60.0
  max_steps: 20
  solved_at: null
total_steps: 4096
init_from: null
algo:
  _target_: runner.algos.dqn.DQN
  horizon: 4
  updates_per_step: 0.25
  minibatch_size: 32
  learning_starts: 64
  capacity: 128
  storage: auto
  memory_budget: null
  gamma: 0.99
  n_step: 1
  reward_clip: null
  reward_scale: 0.1
  priority_alpha: 0.0
  priority_beta: 0.4
  priority_epsilon: 1.0e-06
  hindsight: none
  hindsight_share: 0.8
  target_interval: 5
  target_share: 1.0
  learning_rate: 0.01
  schedule: cosine
  optimiser:
    name: adam
    beta1: 0.9
    beta2: 0.999
    epsilon: 1.0e-08
    max_gradient_norm: 10.0
    muon_momentum: 0.9
    muon_rate: 8.0
  double: false
  duelling: false
  noisy: false
  noisy_deviation: 0.5
  loss: mse
  atoms: 51
  value_low: -10.0
  value_high: 10.0
  exploration_start: 1.0
  exploration_end: 0.05
  exploration_share: 0.2
checkpoint:
  interval: auto
  keep: 1
stop:
  at_return: null
  after_seconds: null
rank_timeout: 120.0
log:
  interval: 1024
  console: quiet
  curve: false
  tensorboard: false
wandb:
  mode: disabled
  project: runner
  entity: null
  group: null
  name: null
  tags: []
  video: false
  checkpoint: false
