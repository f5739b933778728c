# format_version: 1
seed: 1
total_steps: 20000
threads: auto
backend: auto
instruction_set: auto
inference_device: auto
precision: float32
compile: false
overlap: false
rank_timeout: 120.0
device:
  name: auto
env:
  name: probe
  num_envs: 64
  solved_at: null
  length: 1
  actions: 4
  truncate: 0
  clock: 1
  step_reward: 0.0
  prize: 1.0
algo:
  _target_: runner.algos.ppo.PPO
  horizon: 32
  minibatch_size: 512
  epochs: 1
  gamma: 0.99
  gae_lambda: 0.95
  normalise_advantages: true
  reward_clip: null
  reward_scale: 1.0
  clip: 0.2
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
policy:
  _target_: runner.policies.mlp.MLP
  hidden_size: 8
  num_layers: 2
  scaling:
    kind: running
    offset: [0.0]
    scale: [1.0]
    repeats: null
eval:
  episodes: 256
  greedy: false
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
