# In `defaults`, a later entry overrides an earlier one, and the command line overrides them all.
# The comment beside each key, here and in the groups' files, is copied to docs/config-reference.md.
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

seed: 1  # The seed for the initial weights, the envs, the sampled actions and the minibatches.
total_steps: 1_000_000  # The number of env steps to train for. Training ends with the update that
  # reaches this number.
init_from: null  # A run folder, a checkpoint, a saved agent or a torch state dict. The new run starts
  # from its policy.
score: return  # The metric that chooses the best checkpoint, that `stop.at_score` tests, and that a
  # sweep optimises. It is `return`, `length` or one of the env's own. Write `-NAME` if lower is
  # better.
curriculum: {}  # The env's parameters that change during training, as in
  # `curriculum.size.values=[5,7,11]`. [Curricula](curricula.md) lists the keys.
self_play: false  # Whether the policy plays one side of a game, against itself and its past
  # versions. [Self-play](self-play.md) explains it.
threads: auto  # The number of CPU threads. `auto` is the number of cores that the process may use,
  # by its CPU affinity and its cgroup's quota. [A small run](devices.md#threads) takes fewer.
backend: auto  # Whether the phases of training run in runner's kernels (`fused`) or in plain
  # torch. `auto` uses the kernels wherever it can.
instruction_set: auto  # The SIMD instructions that the kernels use. `auto` is the widest set that
  # the CPU supports.
inference_device: auto  # The device on which the policy acts: `auto`, `gpu`, `cpu`, `cuda:N` or
  # `mps`.
precision: float32  # The number format of the network's arithmetic, in phases that run in torch.
compile: false  # Whether to apply `torch.compile` to the phases that run in torch.
overlap: false  # Whether to collect the next rollout while the policy trains on the current one.
rank_timeout: 120.0  # The seconds for which each `torchrun` process (rank) waits for the others.

policy:
  scaling:
    kind: auto  # How observations are scaled. `auto` measures a fixed scaling with random actions
      # before training.
    offset: [0.0]  # The `fixed` scaling subtracts this from the observation. Give one value for all
      # features, or one for each.
    scale: [1.0]  # The `fixed` scaling then multiplies by this. Give one value for all features, or
      # one for each.
    repeats: null  # For each value in `offset` and `scale`, the number of consecutive features that
      # it applies to.
    min_deviation: 0.0  # The `running` scaling divides by at least this, so that a feature which
      # rarely varies is not magnified.

opponents:
  past_share: 0.3  # In self-play, the share of the worlds whose opponent is a past version. In the
    # worlds that neither this nor `opponents.fixed_share` takes, it is the current policy.
  pool_size: 16  # The number of past versions to keep. A new one replaces the oldest.
  interval: auto  # The number of env steps between two past versions. `auto` is 1/40 of the run.
  fixed_share: 0.1  # In self-play, the share of the worlds whose opponent is a fixed one.
  fixed: [random]  # The fixed opponents. Each is `random` or the path of a saved agent.
  random_moves: 0.0  # In self-play, the share of its moves that the current policy makes at random
    # when it is the opponent.
  opening: 0  # In training, each turn-based game starts with up to this many random moves.
  eval: auto  # The opponent of the evaluations: `random`, `self` or the path of a saved agent.
    # `auto` is `random` in self-play, and otherwise `self`.

eval:
  episodes: 256  # The number of episodes in an evaluation. 0 skips the final evaluation.
  greedy: false  # Whether evaluation takes the most likely action instead of sampling one.
  max_steps: auto  # Evaluation cuts an episode off after this many steps, counts its return so
    # far, and prints a note. `auto` is 100,000, or 10,240 for an env that seems never to end.
  interval: null  # The number of env steps between evaluations during training, rounded to whole
    # updates.

checkpoint:
  interval: auto  # The number of env steps between checkpoints, rounded to whole updates. `auto`
    # saves once a minute, or less often if saving would take over 1% of the time.
  keep: 3  # The number of recent checkpoints to keep. The best policy is kept in addition.

stop:
  at_return: null  # Training stops when a logged return reaches this value. That is the evaluation
    # return if `eval.interval` is set, and otherwise the training return.
  at_score: null  # Training stops when the metric that `score` names reaches this value.
  after_seconds: null  # Training stops after this many seconds. The count starts again after a
    # resume.

log:
  interval: auto  # The number of env steps between log records, rounded to whole updates. `auto` is
    # 2% of the run, but at most 1M steps.
  console: auto  # How progress is printed. `auto` is `live` on a terminal, and `plain` elsewhere.
  curve: true  # Whether to draw the learning curve in `curve.png`.
  tensorboard: false  # Whether to write TensorBoard event files too.

hydra:
  # The name includes microseconds, so that runs which start together get separate folders.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S_%f}
  sweep:
    dir: ${hydra.run.dir}
  # Without this, Hydra would write .hydra/ into a folder before a job could refuse it as taken.
  output_subdir: null
