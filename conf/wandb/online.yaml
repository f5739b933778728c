defaults:
  - disabled
  - _self_

mode: online
