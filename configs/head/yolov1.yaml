# YOLOv1's head (Redmon et al., 2016). It has no parts to swap.
defaults:
  - _self_
  - override /neck@_global_.neck: single

_target_: detectors.heads.YOLOv1Head
levels: [4]
grid: 7
boxes_per_cell: 2
box_weight: 5
no_object_weight: 0.5
