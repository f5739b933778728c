_target_: runner.policies.recurrent.Recurrent

cell: mingru
hidden_size: 64
num_layers: 2
activation: none
layer_norm: false
separate_critic: false
initial_log_deviation: -0.5
