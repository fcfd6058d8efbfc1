_target_: detectors.necks.Passthrough
channels: 256 # a recipe sets its own
narrow: 64 # channels of the stride-16 map that are folded
