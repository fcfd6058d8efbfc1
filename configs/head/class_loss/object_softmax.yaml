_target_: detectors.heads.ObjectSoftmaxLoss
