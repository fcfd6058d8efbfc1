# RetinaNet (Lin et al., 2017).
defaults:
  - _self_
  - prior: retinanet
  - predictor: towers
  - assigner: iou
  - coder: deltas
  - sampler: all
  - class_loss: focal
  - box_loss: l1
  - quality: none

_target_: detectors.heads.DenseHead
levels: [3, 4, 5, 6, 7]
densify: []
normalise_by: positives
