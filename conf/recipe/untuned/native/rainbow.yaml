# @package _global_
# The scaled rewards' return must lie from -10 to 10: so rewards of up to 1 a step.
defaults: [/recipe/untuned/native/dqn, _self_]
