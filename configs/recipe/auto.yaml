# @package _global_
# Stands for `frozen` on a set of under 10,000 training images. A larger one gets `1x` in COCO's format, else `quick`.
defaults:
  - frozen
