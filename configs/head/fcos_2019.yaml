# FCOS as first published (Tian et al., 2019).
defaults:
  - _self_
  - prior: points
  - predictor: towers_2019
  - assigner: in_box
  - coder: exp_distances
  - sampler: all
  - class_loss: focal
  - box_loss: iou
  - quality: centerness

_target_: detectors.heads.DenseHead
levels: [3, 4, 5, 6, 7]
densify: []
normalise_by: positives
