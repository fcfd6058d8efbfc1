_target_: detectors.heads.IoULoss
kind: ciou
weight: 5
