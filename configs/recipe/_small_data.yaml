# @package _global_
# What `frozen` and `quick` share: a backbone that already knows objects, and a small neck and head that learn fast.
defaults:
  - _base
  - override /backbone: resnet50

recipe:
  resnet50_weights: ${fit_weights:} # coco, but imagenet for a set with COCO's classes
  batch_size: 4
  optimizer: muon
  lr: 3.0e-3
  warmup_steps: 500
  warmup_share: 0.05
  validate_every: ${share_of_epochs:0.5}
  checkpoint_every: 250
  channel_dropout: 0.25
  augment:
    zoom: 1.35
    colour: true
  for_heads:
    tower_depth: 2
    norm_all_towers: true # at this rate, a box tower with no norm can stop learning
    normed_tower_std: null
    proposals: 300
    regions: 128
    hidden: 256
neck:
  channels: 64
  layer_norm: true
