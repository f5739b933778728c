name: boxes
num_envs: 256
solved_at: 2.3
size: 6  # The side length of the room in cells, without the outer walls.
boxes: 2  # The number of boxes, and of targets.
walls: 4  # The number of cells inside the room that are walls.
pulls: 4  # How many times the level's generator tries to pull each box. More pulls make harder
  # levels.
max_steps: 60  # An episode is truncated after this many steps. Raise it for harder levels.
