name: snake
num_envs: 256
solved_at: 20.0
size: 10  # The side length of the board, in cells.
sight: 3  # How many cells the snake sees in each direction.
max_steps: 2000
