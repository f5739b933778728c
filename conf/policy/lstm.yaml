_target_: runner.policies.recurrent.Recurrent

cell: lstm  # the kind of recurrent layer
hidden_size: 128
num_layers: 1  # recurrent layers, after one linear layer
activation: relu
separate_critic: false
initial_log_deviation: -0.5
