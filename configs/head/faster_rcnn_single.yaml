# The original Faster R-CNN (Ren et al., 2015): nine anchors on one map. The parts are those of its RPN.
defaults:
  - _two_stage
  - _self_
  - prior: rpn_single
  - predictor: shared_conv
  - assigner: iou_rpn
  - coder: deltas
  - sampler: random
  - class_loss: bce
  - box_loss: l1
  - quality: none
  - override /neck@_global_.neck: single

levels: [4]
