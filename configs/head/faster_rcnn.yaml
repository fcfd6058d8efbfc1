# Faster R-CNN on a pyramid (Ren et al., 2015; Lin et al., 2017). The parts are those of its RPN.
defaults:
  - _two_stage
  - _self_
  - prior: rpn
  - predictor: shared_conv
  - assigner: iou_rpn
  - coder: deltas
  - sampler: random
  - class_loss: bce
  - box_loss: l1
  - quality: none

levels: [2, 3, 4, 5, 6]
roi:
  pixel_scale: ${pixel_scale:1333,2} # in step with the anchors
