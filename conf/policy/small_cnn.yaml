# One small convolution, which suits a grid of about 10 by 10 cells.
defaults:
  - cnn
  - _self_

convolutions: [[16, 3, 1]]
hidden_size: 64
