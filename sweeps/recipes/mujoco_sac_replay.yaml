# An experiment with a small replay buffer, from which the critics learn about recent policies only.
overrides:
  [algo=sac, total_steps=300_000, algo.capacity=60_000, algo.entropy_per_dimension=-0.5,
   algo.target_share=0.3]
arms:
  one_step: [algo.n_step=1]
  two_steps: [algo.n_step=2]
envs:
  HalfCheetah: [env=gym, env.id=HalfCheetah-v5]
  Hopper: [env=gym, env.id=Hopper-v5]
  Walker2d: [env=gym, env.id=Walker2d-v5]
seeds: [136]
