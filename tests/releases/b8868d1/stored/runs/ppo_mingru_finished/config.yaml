# format_version: 1
seed: 1
policy:
  _target_: runner.policies.recurrent.Recurrent
  hidden_size: 6
  num_layers: 1
  activation: none
  separate_critic: false
  initial_log_deviation: -0.5
  cell: mingru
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
threads: 2
backend: auto
instruction_set: auto
inference_device: auto
precision: float32
compile: false
overlap: true
device:
  name: cpu
env:
  name: probe
  num_envs: 8
  solved_at: null
  length: 3
  actions: 2
  parts: 1
  continuous: 0
  banned: 0
  memory: 1
  pixels: 0
  truncate: 0
  clock: 1
  step_reward: 0.0
  prize: 1.0
total_steps: 4096
init_from: null
algo:
  _target_: runner.algos.ppo.PPO
  horizon: 16
  minibatch_size: 64
  epochs: 2.0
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
  learning_rate: 0.01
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
