# YOLOv5's head (Jocher et al., 2020).
defaults:
  - _self_
  - prior: yolov5
  - predictor: per_level
  - assigner: yolov5
  - coder: cell_v5
  - sampler: positives
  - class_loss: bce
  - box_loss: ciou
  - quality: objectness_ciou

_target_: detectors.heads.DenseHead
levels: [3, 4, 5]
densify: []
normalise_by: positives
