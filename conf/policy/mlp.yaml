_target_: runner.policies.mlp.MLP

hidden_size: 32
num_layers: 2
scaling:
  kind: none
  offset: [0.0]
  scale: [1.0]
  repeats: null
