name: connect4_duel
num_envs: 1024
solved_at: 0.99  # against random moves
rows: 6  # The number of rows on the board.
columns: 7  # The number of columns on the board.
