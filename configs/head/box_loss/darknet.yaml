_target_: detectors.heads.DarknetLoss
weight: 1
