_target_: detectors.heads.SmoothL1Loss
beta: 0.04
weight: 1
