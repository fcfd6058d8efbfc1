# Variances of 0.07 and 0.11.
_target_: detectors.heads.DeltaCoder
weights: [14.285714, 9.090909]
