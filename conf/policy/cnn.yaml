_target_: runner.policies.cnn.CNN

convolutions: auto
hidden_size: 256
num_layers: 1
activation: relu
separate_critic: false
initial_log_deviation: -0.5
