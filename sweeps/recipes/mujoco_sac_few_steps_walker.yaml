# An experiment on Walker2d, where the policy can get stuck in falling forward.
overrides: [algo=sac, recipe=mujoco/sac_few_steps, policy.scaling.min_deviation=0]
arms:
  only_shrunk: [policy.scaling.min_deviation=1]
  scaled: []
  three_steps: [algo.n_step=3]
  more_entropy: [algo.n_step=5, algo.entropy_per_dimension=0]
  all_steps: [policy.scaling.kind=none, algo.n_step=5, algo.capacity=100_000]
  slower:
    [algo.n_step=3, algo.capacity=100_000, algo.optimiser.muon_rate=1.5, algo.target_share=0.05]
envs: {Walker2d: [env=gym, env.id=Walker2d-v5]}
seeds: range(141,145)
