name: connect4
num_envs: 256
# The mean return is the win rate minus the loss rate, so this requires at least 80% wins.
solved_at: 0.8
rows: 6  # The number of rows on the board.
columns: 7  # The number of columns on the board.
