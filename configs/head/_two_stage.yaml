_target_: detectors.heads.TwoStageHead
densify: []
normalise_by: positives
proposals: ${recipe.for_heads.proposals}
proposal_nms_iou: 0.7
roi:
  _target_: detectors.heads.RoIStage
  _partial_: true
  iou: 0.5
  samples: ${recipe.for_heads.regions}
  positive_share: 0.25
  delta_weights: [10, 5]
  canonical_size: 224
  pixel_scale: ${pixel_scale:1333}
  bins: 7
  hidden: ${recipe.for_heads.hidden}
  normalise_by: ${..normalise_by}
