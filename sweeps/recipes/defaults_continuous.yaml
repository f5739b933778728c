# A survey of PPO's settings on Python envs with continuous actions. It must never use an env that
# runner/bench/peers/defaults.py sets aside.
overrides:
  [env=gym, env.id=Pendulum-v1, env.workers=0, recipe=legacy/continuous/ppo, total_steps=102_400,
   eval.episodes=16, seed=104]
sampler: random
prune: false
finalists: 0
trials: 60

space:
  env.id:
    distribution: choice
    choices: [Pendulum-v1, LunarLanderContinuous-v3, Reacher-v5, HalfCheetah-v5, Hopper-v5]
  algo.horizon: {distribution: choice, choices: [32, 64]}
  algo.minibatch_size: {distribution: choice, choices: [64, 256]}
  algo.epochs: {distribution: choice, choices: [4.0, 10.0]}
  algo.learning_rate: {distribution: choice, choices: [0.0003, 0.001, 0.003]}
  algo.optimiser.name: {distribution: choice, choices: [adam, muon]}
  algo.gae_lambda: {distribution: choice, choices: [0.8, 0.95]}
  policy.activation: {distribution: choice, choices: [tanh, relu]}
  policy.initial_log_deviation: {distribution: choice, choices: [-1.0, -0.3]}
  policy.scaling.kind: {distribution: choice, choices: [auto, running]}
