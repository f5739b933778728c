# A survey of PPO's settings on Python envs with discrete actions. It must never use an env that
# runner/bench/peers/defaults.py sets aside.
overrides:
  [env=gym, env.id=CartPole-v1, env.workers=0, recipe=legacy/discrete/ppo, total_steps=102_400, seed=103]
sampler: random
prune: false
finalists: 0
trials: 160

space:
  env.id:
    distribution: choice
    choices:
      - FrozenLake-v1
      - CartPole-v1
      - Acrobot-v1
      - LunarLander-v3
      - minigrid:MiniGrid-DoorKey-5x5-v0
      - minigrid:MiniGrid-Dynamic-Obstacles-Random-5x5-v0
      - popgym:popgym-HigherLowerEasy-v0
      - popgym:popgym-NoisyPositionOnlyCartPoleEasy-v0
      - popgym:popgym-RepeatFirstEasy-v0
      - popgym:popgym-BattleshipEasy-v0
  algo.horizon: {distribution: choice, choices: [32, 128]}
  algo.minibatch_size: {distribution: choice, choices: [64, 256]}
  algo.epochs: {distribution: choice, choices: [4.0, 10.0]}
  algo.learning_rate: {distribution: choice, choices: [0.0003, 0.001, 0.003]}
  algo.optimiser.name: {distribution: choice, choices: [adam, muon]}
  algo.entropy_weight: {distribution: choice, choices: [0.001, 0.01, 0.04]}
  algo.gae_lambda: {distribution: choice, choices: [0.8, 0.95]}
  policy.activation: {distribution: choice, choices: [tanh, relu]}
  policy.separate_critic: {distribution: choice, choices: [false, true]}
  policy.scaling.kind: {distribution: choice, choices: [none, auto, running]}
