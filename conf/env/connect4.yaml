name: connect4
num_envs: 256
# Wins less losses, so at least 80% of the games are won.
solved_at: 0.8
rows: 6  # of the board
columns: 7  # of the board
