_target_: detectors.heads.IoULoss
kind: giou
weight: 2
