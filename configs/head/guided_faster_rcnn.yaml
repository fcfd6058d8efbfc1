# Faster R-CNN with Guided Anchoring (Wang et al., 2019). The parts are those of its RPN.
defaults:
  - _two_stage
  - _self_
  - prior: square
  - predictor: shared_conv
  - assigner: iou_rpn
  - coder: guided_deltas
  - sampler: random
  - class_loss: bce
  - box_loss: smooth_l1
  - quality: none

levels: [2, 3, 4, 5, 6]
rpn:
  _target_: detectors.heads.GuidedHead
  _partial_: true
  shape_gain: 0.14
  shape_thresholds: [0.7, 0.3]
  location_floor: 0.01
proposals: ${min:300,${recipe.for_heads.proposals}}
roi:
  iou: 0.6
  samples: ${min:256,${recipe.for_heads.regions}}
  delta_weights: [20, 10]
