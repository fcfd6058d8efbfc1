_target_: detectors.heads.HardNegatives
ratio: 3
