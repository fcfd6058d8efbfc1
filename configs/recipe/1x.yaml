# @package _global_
# The papers' COCO schedule.
defaults:
  - _base
  - override /backbone: resnet50

recipe:
  image_size: 1333
  short_side: 800
  batch_size: 16
  epochs: 12
  optimizer: sgd
  lr: 0.01
  weight_decay: 1.0e-4
  warmup_steps: 500
  schedule: steps # tenfold drops after 8 and 11 epochs
  clip: 35
neck:
  channels: 256
