# RetinaNet with Guided Anchoring (Wang et al., 2019).
defaults:
  - _self_
  - prior: small_square
  - predictor: towers
  - assigner: iou_guided
  - coder: deltas
  - sampler: all
  - class_loss: focal
  - box_loss: sharp_l1
  - quality: none

_target_: detectors.heads.GuidedHead
levels: [3, 4, 5, 6, 7]
densify: []
normalise_by: positives
shape_gain: 1
shape_thresholds: [0.5, 0.4]
location_floor: 0.01
