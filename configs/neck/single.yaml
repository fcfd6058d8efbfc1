_target_: detectors.necks.Single
channels: 256 # a recipe sets its own
stride: 16
