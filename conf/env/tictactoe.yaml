name: tictactoe
num_envs: 256
solved_at: 0.9  # against random moves
