# The original RPN's anchors for COCO, which add 64 px.
_target_: detectors.heads.ScaleRatioAnchors
size: 8 # strides
scales: [0.5, 1, 2, 4]
ratios: [0.5, 1, 2]
pixel_scale: ${pixel_scale:1000}
