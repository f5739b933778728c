# @package _global_
# The network counts the pieces in each line, so it needs them unscaled.
policy:
  scaling:
    kind: none
