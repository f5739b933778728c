# A survey of PPO's settings on short runs of four MinAtar games.
overrides: [env=minatar_breakout, algo=ppo, recipe=minatar/ppo, total_steps=3_000_000, seed=102]
sampler: random
prune: false
finalists: 0
trials: 36

space:
  env:
    distribution: choice
    choices: [minatar_asterix, minatar_breakout, minatar_freeway, minatar_space_invaders]
  algo.learning_rate: {distribution: choice, choices: [0.0005, 0.0015]}
  algo.optimiser.name: {distribution: choice, choices: [adam, muon]}
  algo.entropy_weight: {distribution: choice, choices: [0.01, 0.04]}
  algo.gamma: {distribution: choice, choices: [0.97, 0.995]}
  algo.gae_lambda: {distribution: choice, choices: [0.7, 0.93]}
  algo.minibatch_size: {distribution: choice, choices: [512, 2048]}
  algo.value_weight: {distribution: choice, choices: [1.0, 4.0]}
  policy.layer_norm: {distribution: choice, choices: [false, true]}
  policy.scaling.kind: {distribution: choice, choices: [none, running]}
