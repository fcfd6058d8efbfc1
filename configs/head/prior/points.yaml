_target_: detectors.heads.Points
