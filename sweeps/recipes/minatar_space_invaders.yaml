# An experiment for a higher score within gymnax's step limit, which rewards an agent for haste.
overrides:
  [env=minatar_space_invaders, total_steps=8_000_000, algo.entropy_schedule=linear,
   env.max_steps=1000]
arms:
  adam: [algo.gamma=0.97]
  muon: [algo.optimiser.name=muon, policy.layer_norm=true]
  muon_in_haste: [algo.optimiser.name=muon, policy.layer_norm=true, algo.gamma=0.97]
  adam_with_norm: [policy.layer_norm=true, algo.gamma=0.98, algo.learning_rate=0.006]
seeds: [140]
