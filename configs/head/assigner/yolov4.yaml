_target_: detectors.heads.BestAnchorAssigner
also_above: 0.213
ignore_above: 0.7
