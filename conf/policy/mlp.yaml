_target_: runner.policies.mlp.MLP

hidden_size: 32
num_layers: 2
activation: relu
separate_critic: false
initial_log_deviation: -0.5
