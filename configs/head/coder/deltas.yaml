_target_: detectors.heads.DeltaCoder
weights: [1, 1] # of the center and of the size
