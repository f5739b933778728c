# @package _global_
defaults:
  - /recipe/untuned/native/fqi@_global_
