name: pong
num_envs: 256
# In a game to 21, a lead of 19.9 requires winning over 95% of the points.
solved_at: 19.9
points: 21  # The number of points that wins a game.
opponent_speed: 0.6  # The speed of the opponent's paddle, as a fraction of the agent's.
paddle_height: 40.0  # The height of a paddle, in pixels.
max_steps: 10000
