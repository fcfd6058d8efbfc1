_target_: detectors.heads.Objectness
target: ciou
positive_weight: 1
squared: false
