name: warehouse
compile: true
num_envs: 64
solved_at: 40.0
agents: 4  # The number of robots in one world.
columns: 4  # The number of racks from left to right. A rack is one cell wide, and has two shelves.
rows: 2  # The number of racks from top to bottom.
orders: 4  # The number of shelves that have an order at any time.
max_steps: 128
