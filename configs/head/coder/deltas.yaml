_target_: detectors.heads.DeltaCoder
weights: [1, 1] # of the centre and of the size
