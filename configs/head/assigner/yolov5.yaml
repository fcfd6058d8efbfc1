_target_: detectors.heads.RatioAssigner
max_ratio: 4
