_target_: detectors.heads.Positives
