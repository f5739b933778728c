# An experiment that adapts PPO's general recipe to long runs on MuJoCo.
overrides:
  [recipe=untuned/continuous/ppo, policy.scaling.kind=running, env.workers=0, eval.episodes=16,
   eval.greedy=true]
arms:
  longer_rollouts: [algo.horizon=128, algo.gae_lambda=0.95, algo.minibatch_size=256]
  faster_rate:
    [algo.horizon=128, algo.minibatch_size=512, algo.learning_rate=0.002,
     algo.optimiser.muon_rate=4, policy.initial_log_deviation=-0.5]
  layer_norm:
    [algo.horizon=128, algo.minibatch_size=512, policy.hidden_size=128, policy.layer_norm=true,
     policy.activation=relu, algo.optimiser.muon_rate=6, policy.initial_log_deviation=-0.5]
envs:
  HalfCheetah: [env=gym, env.id=HalfCheetah-v5]
  Walker2d: [env=gym, env.id=Walker2d-v5]
seeds: [139]
