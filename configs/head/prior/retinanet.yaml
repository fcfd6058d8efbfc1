# Nine anchors a cell.
_target_: detectors.heads.ScaleRatioAnchors
size: 4 # strides
scales: [1, 1.259921, 1.587401]
ratios: [0.5, 1, 2]
pixel_scale: ${pixel_scale:1333}
