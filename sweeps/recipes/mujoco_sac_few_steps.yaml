# An experiment on Ant, the task that is hardest to learn in 100,000 steps.
overrides: [algo=sac, recipe=mujoco/sac_few_steps, policy.scaling.kind=none]
arms:
  all_steps: [algo.capacity=100_000, algo.updates_per_step=1.0, algo.target_share=0.1]
  recent_steps: [algo.updates_per_step=1.0, algo.target_share=0.1]
  fewer_updates: []
  slower_muon: [algo.optimiser.muon_rate=2, algo.entropy_per_dimension=-1]
envs: {Ant: [env=gym, env.id=Ant-v5]}
seeds: [137, 138]
