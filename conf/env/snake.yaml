name: snake
num_envs: 256
solved_at: 20.0
size: 10  # the board's side, in cells
sight: 3  # of the view, in cells each way
max_steps: 2000
