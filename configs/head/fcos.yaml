# FCOS (Tian et al.), in its improved form of 2020.
defaults:
  - _self_
  - prior: points
  - predictor: towers_gn
  - assigner: center_box
  - coder: distances
  - sampler: all
  - class_loss: focal
  - box_loss: giou
  - quality: centerness

_target_: detectors.heads.DenseHead
levels: [3, 4, 5, 6, 7]
densify: []
normalise_by: positives
