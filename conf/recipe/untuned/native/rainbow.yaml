# @package _global_
defaults: [/recipe/untuned/native/dqn, _self_]
