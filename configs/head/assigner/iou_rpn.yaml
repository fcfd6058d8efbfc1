_target_: detectors.heads.MaxIoUAssigner
positive: 0.7
negative: 0.3
force: all
force_above: 0
centre_in_box: false
