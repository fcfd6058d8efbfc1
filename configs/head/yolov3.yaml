# YOLOv3's head (Redmon and Farhadi, 2018).
defaults:
  - _self_
  - prior: yolov3
  - predictor: per_level
  - assigner: yolov3
  - coder: cell
  - sampler: positives
  - class_loss: bce
  - box_loss: darknet
  - quality: objectness

_target_: detectors.heads.DenseHead
levels: [3, 4, 5]
densify: []
normalise_by: positives
