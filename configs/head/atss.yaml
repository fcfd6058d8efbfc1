# ATSS (Zhang et al., 2020).
defaults:
  - _self_
  - prior: square
  - predictor: towers_gn
  - assigner: atss
  - coder: scaled_deltas
  - sampler: all
  - class_loss: focal
  - box_loss: giou_x2
  - quality: centerness

_target_: detectors.heads.DenseHead
levels: [3, 4, 5, 6, 7]
densify: []
normalise_by: positives
