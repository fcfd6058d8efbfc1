question: Is it the anchors, or the assignment?
plots: [variant]
shared: head=retinanet head/prior=square
variants:
  # The ladder: each rung keeps the earlier ones.
  one_anchor: head.predictor.group_norm=false
  group_norm: head.predictor.group_norm=true
  giou: ${.group_norm} head/box_loss=giou
  centre_in_box: ${.giou} head.assigner.centre_in_box=true
  centerness: ${.centre_in_box} head/quality=centerness
  # Its top, with a learned scale for each level, starts the table: which rule picks positives, and what is regressed from.
  iou_box: ${.centerness} head.predictor.level_scale=true
  iou_point: ${.iou_box} head/coder=distances
  position_box: ${.giou} head/quality=centerness head.predictor.level_scale=true head/assigner=in_box
  position_point: ${.position_box} head/coder=distances
  atss_box: ${.position_box} head/assigner=atss
  atss_point: ${.position_point} head/assigner=atss
paper_ap: # on COCO (Zhang et al., 2020, tables 1 to 3)
  one_anchor: 0.325
  group_norm: 0.334
  giou: 0.349
  centre_in_box: 0.353
  centerness: 0.368
  iou_box: 0.370
  iou_point: 0.369
  position_box: 0.378
  position_point: 0.378
  atss_box: 0.393
  atss_point: 0.392
