_target_: detectors.necks.FPN
channels: 256 # a recipe sets its own
top_down: true
