# The original RPN's 128, 256 and 512 px at stride 16.
_target_: detectors.heads.ScaleRatioAnchors
size: 8 # strides
scales: [1, 2, 4]
ratios: [0.5, 1, 2]
pixel_scale: ${pixel_scale:1000}
