_target_: runner.policies.mlp.MLP

hidden_size: 32  # the width of the hidden or recurrent layers
num_layers: 2  # hidden layers; an MLP of 0 is linear
activation: relu  # after each hidden layer that is not recurrent
separate_critic: false  # a trunk of its own for the value
initial_log_deviation: -0.5  # of continuous actions, in units where the bounds are -1 and 1
