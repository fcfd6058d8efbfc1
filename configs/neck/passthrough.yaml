_target_: detectors.necks.Passthrough
channels: 256 # a recipe sets its own
