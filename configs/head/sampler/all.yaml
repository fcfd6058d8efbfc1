_target_: detectors.heads.AllPriors
