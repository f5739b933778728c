name: pong_duel
num_envs: 1024
solved_at: 2.9  # against random moves
points: 3  # The number of points that wins a game.
paddle_height: 40.0  # The height of a paddle, in pixels.
max_steps: 1000
