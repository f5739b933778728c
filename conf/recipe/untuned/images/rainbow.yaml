# @package _global_
defaults: [/recipe/untuned/images/dqn, _self_]
