# @package _global_
# No recipe: the groups' own defaults.
