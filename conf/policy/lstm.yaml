_target_: runner.policies.recurrent.Recurrent

cell: lstm  # The type of the recurrent layers.
hidden_size: 128
num_layers: 1  # The number of recurrent layers. They follow one linear layer.
activation: relu
layer_norm: false
separate_critic: false
initial_log_deviation: -0.5
