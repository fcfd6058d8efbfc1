# YOLOv4's head (Bochkovskiy et al., 2020).
defaults:
  - _self_
  - prior: yolov4
  - predictor: per_level
  - assigner: yolov4
  - coder: cell_v4
  - sampler: positives
  - class_loss: bce
  - box_loss: ciou
  - quality: objectness

_target_: detectors.heads.DenseHead
levels: [3, 4, 5]
densify: []
normalise_by: positives
