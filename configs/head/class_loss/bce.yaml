_target_: detectors.heads.SigmoidLoss
weight: 1
