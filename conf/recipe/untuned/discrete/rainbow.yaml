# @package _global_
# C51's support runs from -10 to 10. With this reward scale, that fits rewards of up to 1 a step.
defaults: [/recipe/untuned/discrete/dqn, _self_]

algo:
  updates_per_step: 0.06
