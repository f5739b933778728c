# Run `wandb sweep sweeps/wandb/breakout.yaml`, and then the `wandb agent` command that it prints.
name: breakout
project: runner
method: bayes
run_cap: 100
metric: {name: eval_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, runner, env=breakout, wandb=online, log.curve=false, "${args_no_hyphens}"]
parameters:
  algo.learning_rate: {distribution: log_uniform_values, min: 0.0003, max: 0.03}
  algo.gamma: {distribution: uniform, min: 0.95, max: 0.999}
  algo.gae_lambda: {distribution: uniform, min: 0.7, max: 0.98}
  algo.entropy_weight: {distribution: log_uniform_values, min: 0.0001, max: 0.05}
  algo.epochs: {distribution: uniform, min: 0.5, max: 3.0}
  policy.hidden_size: {values: [16, 32, 64]}
  # W&B draws floats for these integer keys, and runner truncates them.
  policy.num_layers: {distribution: uniform, min: 1.0, max: 3.99}
  total_steps: {distribution: log_uniform_values, min: 2000000, max: 10000000}
