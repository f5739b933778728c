# format_version: 1
seed: 1
policy:
  _target_: runner.policies.mlp.MLP
  hidden_size: 8
  num_layers: 2
  activation: relu
  separate_critic: false
  initial_log_deviation: -0.5
  scaling:
    kind: running
    offset: [0.0]
    scale: [1.0]
    repeats: null
eval:
  episodes: 256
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
  name: auto
env:
  name: probe
  num_envs: 64
  solved_at: null
  length: 1
  actions: 4
  parts: 1
  continuous: 0
  banned: 0
  memory: 0
  pixels: 0
  truncate: 0
  clock: 1
  step_reward: 0.0
  prize: 1.0
total_steps: 20000
init_from: null
algo:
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
    epsilon: 1.0e-08
    max_gradient_norm: 1.0
    muon_momentum: 0.9
    muon_rate: 8.0
checkpoint:
  interval: 10000
  keep: 3
stop:
  at_return: null
  after_seconds: null
rank_timeout: 120.0
log:
  interval: 10000
  console: auto
  curve: false
wandb:
  mode: disabled
  project: runner
  entity: null
  group: null
  name: null
  tags: []
