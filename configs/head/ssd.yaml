# SSD (Liu et al., 2016).
defaults:
  - _self_
  - prior: ssd_small
  - predictor: per_level
  - assigner: iou_ssd
  - coder: scaled_deltas
  - sampler: hard_negatives
  - class_loss: softmax
  - box_loss: smooth_l1
  - quality: none

_target_: detectors.heads.DenseHead
levels: [3, 4, 5, 6, 7]
densify: []
normalise_by: positives
