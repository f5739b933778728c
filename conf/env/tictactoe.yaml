name: tictactoe
num_envs: 256
# Against random moves, the best play that never loses wins about 95% of the games.
solved_at: 0.9
