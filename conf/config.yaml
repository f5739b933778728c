# Later entries win, and the command line wins over all.
# The comment beside a key, here and in the groups, is its meaning in docs/config-reference.md.
defaults:
  - _self_
  - policy: mlp
  - env: breakout  # after the policy, so that an env may name another as its default
  - algo: ppo
  - device: auto
  - wandb: disabled
  - recipe: auto
  - overlay: auto
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 1  # decides the first weights, the envs' random numbers, the actions and the minibatches
total_steps: 1_000_000  # env steps to train for; the run ends with the update that reaches them
init_from: null  # a run folder or a checkpoint, whose policy this run starts from
threads: auto  # `auto` is the CPU affinity, cut to the cgroup's quota
backend: auto  # `auto` fuses every step that can be fused
instruction_set: auto  # of the kernels; `auto` is the widest that the CPU has
inference_device: auto  # where the policy acts: `auto`, `gpu`, `cpu`, `cuda:N` or `mps`
precision: float32  # of the network's arithmetic in torch
compile: false  # put the torch steps through `torch.compile`
overlap: false  # collect the next rollout while the last is fitted
rank_timeout: 120.0  # seconds that a rank waits for the others

policy:
  scaling:
    kind: auto  # how observations are scaled; `auto` finds a fixed scaling by random play
    offset: [0.0]  # for `fixed`: one value for all features, or one for each
    scale: [1.0]  # likewise; the network sees (observation - offset) * scale
    repeats: null  # how many features each value of those lists covers

eval:
  episodes: 256  # of the final evaluation; 0 skips it
  greedy: false  # take the likeliest action, and do not sample
  max_steps: 100_000  # an episode that lasts this long is scored as it stands, with a note
  interval: null  # env steps between evaluations during the run, in whole updates

checkpoint:
  interval: auto  # env steps between checkpoints, in whole updates; `auto` is a minute, or longer
    # where that keeps their cost to 1%
  keep: 3  # how many of the newest are kept, beside the best policy

stop:
  at_return: null  # end at the first record whose return reaches this: the evaluation's with
    # `eval.interval`, and otherwise training's
  after_seconds: null  # end after training for this long in one launch

log:
  interval: auto  # env steps between records, in whole updates; `auto` is a fiftieth of the run, at
    # most 1M
  console: auto  # `auto` is `live` on a terminal, and otherwise `plain`
  curve: true  # draw `curve.png`
  tensorboard: false  # write TensorBoard's files too

hydra:
  # To the microsecond, so that runs which start together get a folder each.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}
  sweep:
    dir: ${hydra.run.dir}
  # Hydra would write .hydra/ before a job could refuse a folder that is taken.
  output_subdir: null
