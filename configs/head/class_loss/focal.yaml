_target_: detectors.heads.FocalLoss
alpha: 0.25
gamma: 2
