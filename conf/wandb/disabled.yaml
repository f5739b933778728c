mode: disabled
project: runner  # The W&B project.
entity: null  # The W&B user or team. `null` uses the API key's default.
group: null  # The W&B group. A multirun or a sweep sets it for you.
name: null  # The run's name in W&B. A multirun or a sweep sets it for you.
tags: []  # The run's tags in W&B.
video: false  # Whether to upload a GIF of the agent when the run finishes.
checkpoint: false  # Whether to upload the last checkpoint when the run finishes.
