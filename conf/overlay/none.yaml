# @package _global_
# No changes to the recipe.
