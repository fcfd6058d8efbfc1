_target_: detectors.heads.SharedConv
_partial_: true
