# YOLOv2's head (Redmon and Farhadi, 2017).
defaults:
  - _self_
  - prior: yolov2
  - predictor: per_level
  - assigner: yolov2
  - coder: cell
  - sampler: positives
  - class_loss: object_softmax
  - box_loss: darknet
  - quality: objectness_iou
  - override /neck@_global_.neck: passthrough

_target_: detectors.heads.DenseHead
levels: [5]
densify: []
normalise_by: positives
