# One size a level, at three ratios.
_target_: detectors.heads.ScaleRatioAnchors
size: 8 # strides
scales: [1]
ratios: [0.5, 1, 2]
pixel_scale: ${pixel_scale:1333,2} # smaller ones would lie too far apart to reach an IoU of 0.7
