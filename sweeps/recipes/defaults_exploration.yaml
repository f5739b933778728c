# An experiment on how to keep PPO exploring where rewards are sparse, or where a poor policy is
# easy to find.
overrides:
  [total_steps=102_400, env.workers=0, eval.episodes=64, algo.entropy_weight=0.005, algo.kl_limit=null]
arms:
  before: []
  entropy: [algo.entropy_weight=0.04, algo.kl_limit=0.03]
  long rollouts:
    [algo.horizon=128, algo.epochs=10, algo.learning_rate=0.001, algo.schedule=linear,
     algo.entropy_weight=0.02]
  raw advantages: [algo.normalise_advantages=false, algo.entropy_weight=0.02]
  combined:
    [algo.horizon=64, algo.epochs=10, algo.learning_rate=0.0015, algo.schedule=linear,
     algo.entropy_weight=0.025, algo.kl_limit=0.03]
envs:
  FrozenLake: [env=gym, env.id=FrozenLake-v1]
  CliffWalking: [env=gym, env.id=CliffWalkingSlippery-v1, env.max_steps=300]
  Acrobot: [env=gym, env.id=Acrobot-v1]
  LunarLander: [env=gym, env.id=LunarLander-v3]
  DoorKey: [env=gym, "env.id=minigrid:MiniGrid-DoorKey-5x5-v0"]
  Obstacles: [env=gym, "env.id=minigrid:MiniGrid-Dynamic-Obstacles-Random-5x5-v0"]
  Crossing: [env=gym, "env.id=minigrid:MiniGrid-SimpleCrossingS9N1-v0"]
  HigherLower: [env=gym, "env.id=popgym:popgym-HigherLowerEasy-v0"]
  Battleship: [env=gym, "env.id=popgym:popgym-BattleshipEasy-v0"]
seeds: [141, 142]
