_target_: runner.policies.cnn.CNN

convolutions: auto  # The convolutional layers, each as `[channels,kernel,stride]`. `auto` uses the
  # DQN paper's three layers if both sides of the image have at least 36 pixels, and otherwise two
  # small layers.
hidden_size: 256
num_layers: 1  # The number of hidden layers after the convolutions.
activation: relu
layer_norm: false
separate_critic: false
initial_log_deviation: -0.5
