# @package _global_
# Any laptop, no download: about a minute a head on two cores.
defaults:
  - _base
  - override /backbone: tiny

recipe:
  image_size: 128
  batch_size: 8
  epochs: 2
  lr: 2.0e-3
  warmup_steps: 50
  for_heads:
    normed_tower_std: null # He's larger scale, for the tenfold rate
    proposals: 50
    regions: 32
    hidden: 128
neck:
  channels: 32
test:
  candidates: 500
