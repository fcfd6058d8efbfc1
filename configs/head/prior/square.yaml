# One square a cell, as in ATSS.
_target_: detectors.heads.ScaleRatioAnchors
size: 8 # strides
scales: [1]
ratios: [1]
pixel_scale: ${pixel_scale:1333}
