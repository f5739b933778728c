# @package _global_
# This is the same game, named by its module.
defaults:
  - /recipe/pettingzoo/classic/tictactoe-v3/ppo@_global_
