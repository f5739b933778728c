_target_: runner.policies.cnn.CNN

convolutions: auto  # each is `[channels,kernel,stride]`; `auto` is DQN's for sides from 36, and two
  # small ones below
hidden_size: 256
num_layers: 1  # hidden layers after the convolutions
activation: relu
separate_critic: false
initial_log_deviation: -0.5
