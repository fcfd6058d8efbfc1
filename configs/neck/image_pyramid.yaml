_target_: detectors.necks.ImagePyramid
channels: 256 # a recipe sets its own
stride: 8 # of the window, on each rescaled image
