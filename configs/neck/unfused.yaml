# SSD's pyramid.
_target_: detectors.necks.FPN
channels: 256 # a recipe sets its own
top_down: false
