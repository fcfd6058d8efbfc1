# @package _global_
# A few hundred images on a CPU.
defaults:
  - _base
  - override /backbone: resnet18

recipe:
  image_size: 320
  batch_size: 8
  epochs: 12
  validate_every: 4
  for_heads:
    regions: 256
neck:
  channels: 128
