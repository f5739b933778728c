# docs/config.md explains every key. Later entries win, and the command line wins over all.
defaults:
  - _self_
  - policy: mlp
  - env: breakout  # after the policy, so that an env may name another as its default
  - algo: ppo
  - device: auto
  - wandb: disabled
  - optional recipe: ${env}/${algo}
  - optional overlay: ${env}/${algo}/${policy}
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 1
total_steps: 1_000_000
init_from: null
threads: auto
backend: auto
instruction_set: auto
inference_device: auto
precision: float32
compile: false
overlap: false
rank_timeout: 120.0

policy:
  scaling:
    kind: auto
    offset: [0.0]
    scale: [1.0]
    repeats: null

eval:
  episodes: 256
  greedy: false
  max_steps: 100_000
  interval: null

checkpoint:
  interval: auto
  keep: 3

stop:
  at_return: null
  after_seconds: null

log:
  interval: auto
  console: auto
  curve: true
  tensorboard: false

hydra:
  # To the microsecond, so that runs which start together get a folder each.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}
  sweep:
    dir: ${hydra.run.dir}
  # Hydra would write .hydra/ before a job could refuse a folder that is taken.
  output_subdir: null
