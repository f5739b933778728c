# @package _global_
# This overlay leaves the recipe unchanged.
