# Draws every idea at random, so that a regression gives each one's effect on score and time.
overrides: [env=gym, env.id=HalfCheetah-v5, algo=sac, algo._target_=ideas.Ideas, seed=101]
sampler: random
prune: false
finalists: 0
trials: 54

space:
  env.id: {distribution: choice, choices: [HalfCheetah-v5, Walker2d-v5]}
  algo.norm: {distribution: choice, choices: [none, layer, rms, batch]}
  algo.residual: {distribution: choice, choices: [false, true]}
  algo.atoms: {distribution: choice, choices: [1, 51]}
  algo.unit_norm: {distribution: choice, choices: [false, true]}
  algo.n_step: {distribution: choice, choices: [1, 3]}
  algo.policy_delay: {distribution: choice, choices: [1, 2, 4]}
  algo.learning_rate: {distribution: choice, choices: [0.001, 0.003]}
  algo.sigma: {distribution: choice, choices: [0.0, 0.15]}
  algo.mean_in_actor: {distribution: choice, choices: [false, true]}
  algo.target_share: {distribution: choice, choices: [0.01, 0.04]}
  policy.layer_norm: {distribution: choice, choices: [false, true]}
