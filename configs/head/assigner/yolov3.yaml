_target_: detectors.heads.BestAnchorAssigner
also_above: null
ignore_above: 0.7
