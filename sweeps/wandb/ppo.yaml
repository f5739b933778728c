# This W&B sweep tunes PPO on any env. Change `env=` in the command below, and then run `wandb sweep
# sweeps/wandb/ppo.yaml`.
name: ppo
project: runner
method: bayes
run_cap: 100
metric: {name: eval_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, runner, env=cartpole, wandb=online, log.curve=false, "${args_no_hyphens}"]
parameters:
  algo.learning_rate: {distribution: log_uniform_values, min: 0.0001, max: 0.03}
  algo.gamma: {distribution: uniform, min: 0.9, max: 0.999}
  algo.gae_lambda: {distribution: uniform, min: 0.7, max: 0.98}
  algo.entropy_weight: {distribution: log_uniform_values, min: 0.00001, max: 0.05}
  algo.epochs: {distribution: uniform, min: 1.0, max: 4.0}
  # W&B draws floats for this integer key, and runner truncates them.
  policy.hidden_size: {distribution: log_uniform_values, min: 16, max: 128}
