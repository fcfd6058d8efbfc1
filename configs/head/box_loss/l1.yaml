_target_: detectors.heads.SmoothL1Loss
beta: 0
weight: 1
