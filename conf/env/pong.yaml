name: pong
num_envs: 256
# In a game to 21, a lead of 19.9 takes over 95% of the points.
solved_at: 19.9
points: 21  # that win the game
opponent_speed: 0.6  # as a share of the agent's
paddle_height: 40.0  # in pixels
max_steps: 10000
