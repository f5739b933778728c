# @package _global_
# C51's support runs from -10 to 10. With this reward scale, that fits rewards of up to 1 a step.
defaults: [/recipe/untuned/native/dqn, _self_]
