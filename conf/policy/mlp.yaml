_target_: runner.policies.mlp.MLP

hidden_size: 32  # The width of each hidden or recurrent layer.
num_layers: 2  # The number of hidden layers. 0 gives a linear policy.
activation: relu  # The activation after each hidden layer that is not recurrent.
layer_norm: false  # Whether a LayerNorm comes between each hidden linear or convolutional layer
  # and its activation. With `algo=pqn`, the default is `true`.
separate_critic: false  # Whether the value function has its own hidden layers instead of sharing
  # the policy's.
initial_log_deviation: -0.5  # The initial log standard deviation of continuous actions, on a scale
  # where the action bounds are -1 and 1.
