# An experiment that compares the best settings of defaults_continuous.yaml on several seeds.
overrides: [recipe=legacy/continuous/ppo, total_steps=102_400, env.workers=0, eval.episodes=16]
arms:
  legacy: []
  tuned:
    [algo.minibatch_size=128, algo.epochs=8, algo.gae_lambda=0.9, algo.optimiser.muon_rate=3,
     policy.initial_log_deviation=-1.0, policy.scaling.kind=running]
  tuned with lambda 0.95:
    [algo.minibatch_size=128, algo.epochs=8, algo.optimiser.muon_rate=3,
     policy.initial_log_deviation=-1.0, policy.scaling.kind=running]
envs:
  Pendulum: [env=gym, env.id=Pendulum-v1]
  LunarLander: [env=gym, env.id=LunarLanderContinuous-v3]
  Reacher: [env=gym, env.id=Reacher-v5]
  HalfCheetah: [env=gym, env.id=HalfCheetah-v5]
  Hopper: [env=gym, env.id=Hopper-v5]
seeds: range(113,116)
