_target_: runner.policies.recurrent.Recurrent

cell: lstm
hidden_size: 128
num_layers: 1
activation: relu
separate_critic: false
initial_log_deviation: -0.5
