_target_: runner.policies.lines.Lines

line_length: 4  # The number of pieces in a line that wins the game.
channels: 8  # The number of features of each cell and of each line.
num_layers: 2  # The number of rounds of messages from the cells to the lines and back.
hidden_size: 32  # The width of the layer that sees the whole board.
scaling:
  kind: none
