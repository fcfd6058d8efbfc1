# SSD's variances of 0.1 and 0.2.
_target_: detectors.heads.DeltaCoder
weights: [10, 5]
