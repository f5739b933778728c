name: pong
num_envs: 256
# In a game to 21, a lead of 19.9 takes over 95% of the points.
solved_at: 19.9
points: 21
opponent_speed: 0.6
paddle_height: 40.0
max_steps: 10000
