mode: disabled
project: runner  # as in `wandb.init`
entity: null  # the user or team; `null` is the API key's default
group: null  # a multirun or a sweep fills it in
name: null  # a multirun or a sweep fills it in
tags: []  # as in `wandb.init`
video: false  # also send a finished run's GIF
checkpoint: false  # also send a finished run's last checkpoint
