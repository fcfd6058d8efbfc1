_target_: detectors.heads.RandomSampler
samples: 256
positive_share: 0.5
