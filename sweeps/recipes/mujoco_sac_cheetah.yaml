# An experiment in which four settings of SAC vary as a half of a full factorial design.
overrides: [algo=sac, overlap=false, total_steps=300_000]
arms:
  a: [algo.policy_delay=4, algo.optimiser.muon_rate=3, algo.reward_scale=1.0, algo.target_entropy=-6]
  b: [algo.policy_delay=4, algo.optimiser.muon_rate=3, algo.reward_scale=0.6, algo.target_entropy=-12]
  c: [algo.policy_delay=4, algo.optimiser.muon_rate=1, algo.reward_scale=1.0, algo.target_entropy=-12]
  d: [algo.policy_delay=4, algo.optimiser.muon_rate=1, algo.reward_scale=0.6, algo.target_entropy=-6]
  e: [algo.policy_delay=1, algo.optimiser.muon_rate=3, algo.reward_scale=1.0, algo.target_entropy=-12]
  f: [algo.policy_delay=1, algo.optimiser.muon_rate=3, algo.reward_scale=0.6, algo.target_entropy=-6]
  g: [algo.policy_delay=1, algo.optimiser.muon_rate=1, algo.reward_scale=1.0, algo.target_entropy=-6]
  h: [algo.policy_delay=1, algo.optimiser.muon_rate=1, algo.reward_scale=0.6, algo.target_entropy=-12]
envs: {HalfCheetah: [env=gym, env.id=HalfCheetah-v5]}
seeds: [109]
