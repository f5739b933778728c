name: tag
num_envs: 256
solved_at: 0.9  # The mean return against a random team at which the env counts as solved.
size: 11  # The side length of the grid, in cells.
team_size: 2  # The number of players in each of the two teams.
freeze: 4  # The number of steps for which a team cannot move or tag after it becomes "it".
max_steps: 100
