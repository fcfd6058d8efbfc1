_target_: detectors.heads.MaxIoUAssigner
positive: 0.5
negative: 0.4
force: all
force_above: 0
centre_in_box: false
