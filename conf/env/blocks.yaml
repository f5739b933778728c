name: blocks
num_envs: 256
solved_at: 60.0
width: 10  # The number of columns in the well.
height: 20  # The number of rows in the well.
max_steps: 500
