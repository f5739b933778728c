# An experiment that compares the best settings of defaults_discrete.yaml on several seeds.
overrides: [recipe=legacy/discrete/ppo, total_steps=102_400, env.workers=0, eval.episodes=128]
arms:
  legacy: []
  Muon:
    [algo.horizon=32, algo.minibatch_size=128, algo.epochs=6, algo.gae_lambda=0.9,
     algo.learning_rate=0.002, algo.optimiser.muon_rate=2, policy.separate_critic=true]
  Adam:
    [algo.horizon=32, algo.minibatch_size=128, algo.epochs=8, algo.gae_lambda=0.9,
     algo.learning_rate=0.002, algo.optimiser.name=adam, policy.separate_critic=true]
  Adam shared:
    [algo.horizon=32, algo.minibatch_size=128, algo.epochs=8, algo.learning_rate=0.002,
     algo.optimiser.name=adam, algo.entropy_schedule=linear]
  Adam separate:
    [algo.horizon=32, algo.minibatch_size=128, algo.epochs=8, algo.learning_rate=0.002,
     algo.optimiser.name=adam, algo.entropy_schedule=linear, policy.separate_critic=true]
envs:
  FrozenLake: [env=gym, env.id=FrozenLake-v1]
  CartPole: [env=gym, env.id=CartPole-v1]
  Acrobot: [env=gym, env.id=Acrobot-v1]
  LunarLander: [env=gym, env.id=LunarLander-v3]
  DoorKey: [env=gym, "env.id=minigrid:MiniGrid-DoorKey-5x5-v0"]
  HigherLower: [env=gym, "env.id=popgym:popgym-HigherLowerEasy-v0"]
  NoisyCartPole: [env=gym, "env.id=popgym:popgym-NoisyPositionOnlyCartPoleEasy-v0"]
  Battleship: [env=gym, "env.id=popgym:popgym-BattleshipEasy-v0"]
seeds: range(113,116)
