_target_: detectors.heads.ScaleRatioAnchors
size: 4 # strides
scales: [1]
ratios: [1]
pixel_scale: ${pixel_scale:1333}
