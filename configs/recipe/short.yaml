# @package _global_
# Minutes on a GPU.
defaults:
  - _base
  - override /backbone: resnet18

recipe:
  image_size: 384
  batch_size: 16
  epochs: 6
neck:
  channels: 256
