_target_: detectors.heads.IoULoss
kind: iou
weight: 1
