# @package _global_
# With this empty recipe, every key keeps its default.
