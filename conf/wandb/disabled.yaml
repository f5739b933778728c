mode: disabled
project: runner
entity: null
group: null
name: null
tags: []
video: false
checkpoint: false
