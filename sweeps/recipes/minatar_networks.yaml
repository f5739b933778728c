# An experiment: PPO and PQN, each with an MLP and with a small CNN.
overrides: [total_steps=4_000_000, policy.hidden_size=128]
arms:
  PPO MLP: [recipe=minatar/ppo]
  PPO CNN: [recipe=minatar/ppo, policy=cnn, "policy.convolutions=[[16,3,1]]", policy.hidden_size=64]
  PPO CNN Adam:
    [recipe=minatar/ppo, policy=cnn, "policy.convolutions=[[16,3,1]]", policy.hidden_size=64,
     algo.optimiser.name=adam]
  PQN MLP: [algo=pqn, recipe=minatar/pqn]
  PQN MLP Muon: [algo=pqn, recipe=minatar/pqn, algo.optimiser.name=muon]
  PQN CNN:
    [algo=pqn, recipe=minatar/pqn, policy=cnn, "policy.convolutions=[[16,3,1]]", policy.hidden_size=64]
envs: [minatar_asterix, minatar_breakout]
seeds: [107]
