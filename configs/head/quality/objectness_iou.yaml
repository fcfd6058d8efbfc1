_target_: detectors.heads.Objectness
target: iou
positive_weight: 5
squared: true
