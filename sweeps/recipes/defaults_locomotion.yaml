# An experiment on how to keep PPO exploring with continuous actions, where standing still is easy.
overrides: [recipe=untuned/continuous/ppo, total_steps=102_400, env.workers=0, eval.episodes=16]
arms:
  before: [policy.scaling.kind=auto]
  running: [policy.scaling.kind=running]
  noisier: [policy.scaling.kind=running, policy.initial_log_deviation=-0.5, algo.gae_lambda=0.95]
  noisier with Adam:
    [policy.scaling.kind=running, policy.initial_log_deviation=-0.5, algo.gae_lambda=0.95,
     algo.optimiser.name=adam, algo.schedule=linear]
envs:
  Pendulum: [env=gym, env.id=Pendulum-v1]
  LunarLander: [env=gym, env.id=LunarLanderContinuous-v3]
  Reacher: [env=gym, env.id=Reacher-v5]
  HalfCheetah: [env=gym, env.id=HalfCheetah-v5]
  Hopper: [env=gym, env.id=Hopper-v5]
  Walker2d: [env=gym, env.id=Walker2d-v5]
seeds: [141, 142]
