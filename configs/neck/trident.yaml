_target_: detectors.necks.Trident
channels: 256 # a recipe sets its own
blocks: 3
dilations: [1, 2, 3]
ranges: [[0, 90], [30, 160], [90, null]]
pixel_scale: ${pixel_scale:640} # the paper measures objects on COCO's images before resizing
fast: false # true trains every branch on every object, and tests with the middle one
