_target_: detectors.heads.Objectness
target: one
positive_weight: 1
squared: false
