# SSD300's scales for COCO, which are denser at the small end.
_target_: detectors.heads.SSDAnchors
min_scale: 0.15 # shares of the image
max_scale: 0.87
ratios: [1, 2, 0.5]
middle_ratios: [3, 0.333333]
first_scale: 0.07
