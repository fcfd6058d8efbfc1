_target_: detectors.heads.SmoothL1Loss
beta: 1
weight: 1
