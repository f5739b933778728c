# An experiment on the network of PPO's MuJoCo recipe.
overrides: [recipe=mujoco/ppo, env.workers=0]
arms:
  tanh: [policy.activation=tanh, policy.layer_norm=false]
  layer_norm: []
  wider: [policy.hidden_size=128, algo.optimiser.muon_rate=4, algo.gae_lambda=0.9]
envs:
  HalfCheetah: [env=gym, env.id=HalfCheetah-v5]
  Walker2d: [env=gym, env.id=Walker2d-v5]
seeds: [141, 142]
