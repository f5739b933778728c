# A second survey, on the two hardest games. It starts from the best settings of minatar_ppo.yaml.
overrides:
  [env=minatar_breakout, algo=ppo, recipe=minatar/ppo, total_steps=6_000_000, seed=105,
   algo.minibatch_size=512, algo.entropy_weight=0.04, algo.learning_rate=0.002, algo.gae_lambda=0.9,
   algo.optimiser.muon_rate=3.0, policy.scaling.kind=none]
sampler: random
prune: false
finalists: 0
trials: 30

space:
  env: {distribution: choice, choices: [minatar_asterix, minatar_breakout]}
  algo.learning_rate: {distribution: choice, choices: [0.002, 0.006]}
  algo.optimiser.name: {distribution: choice, choices: [adam, muon]}
  algo.entropy_weight: {distribution: choice, choices: [0.015, 0.04]}
  algo.gamma: {distribution: choice, choices: [0.97, 0.99]}
  algo.gae_lambda: {distribution: choice, choices: [0.7, 0.9]}
  policy.hidden_size: {distribution: choice, choices: [64, 128]}
  policy.layer_norm: {distribution: choice, choices: [false, true]}
  policy.scaling.kind: {distribution: choice, choices: [none, running]}
