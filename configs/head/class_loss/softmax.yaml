_target_: detectors.heads.SoftmaxLoss
