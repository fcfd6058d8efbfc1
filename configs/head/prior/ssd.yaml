_target_: detectors.heads.SSDAnchors
min_scale: 0.2 # shares of the image
max_scale: 0.9
ratios: [1, 2, 0.5]
middle_ratios: [3, 0.333333]
first_scale: null
