# A survey of SAC's settings on short runs of three MuJoCo tasks.
overrides:
  [env=gym, env.id=HalfCheetah-v5, algo=sac, overlap=false, total_steps=160_000, seed=106,
   algo.updates_per_step=0.2, algo.optimiser.muon_rate=3.0, algo.learning_rate=0.002,
   algo.target_share=0.04, algo.policy_delay=2]
sampler: random
prune: false
finalists: 0
trials: 20

space:
  env.id: {distribution: choice, choices: [HalfCheetah-v5, Walker2d-v5, Ant-v5]}
  algo.critic_kind: {distribution: choice, choices: [layer_norm, residual]}
  algo.learning_rate: {distribution: choice, choices: [0.002, 0.005]}
  algo.target_share: {distribution: choice, choices: [0.04, 0.15]}
  algo.optimiser.name: {distribution: choice, choices: [adam, muon]}
  algo.minibatch_size: {distribution: choice, choices: [128, 256]}
  algo.policy_delay: {distribution: choice, choices: [2, 4]}
  algo.n_step: {distribution: choice, choices: [2, 3]}
  algo.gamma: {distribution: choice, choices: [0.98, 0.99]}
