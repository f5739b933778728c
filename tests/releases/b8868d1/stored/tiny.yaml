finalists: 1
objective: front
overrides:
- env=probe
- recipe=none
- env.num_envs=8
- device=cpu
- threads=1
- log.console=quiet
- log.curve=false
- checkpoint.keep=1
- eval.episodes=64
- algo.horizon=16
- algo.minibatch_size=64
- algo.epochs=2
- algo.learning_rate=0.01
- policy.hidden_size=8
- total_steps=1024
- log.interval=512
seeds: 2
space:
  algo.entropy_weight:
    distribution: uniform
    high: 0.01
    low: 0
  algo.learning_rate:
    distribution: log
    high: 0.02
    low: 0.001
  policy.num_layers:
    distribution: integer
    high: 2
    low: 1
trials: 2
workers: 1
