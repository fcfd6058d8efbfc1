_target_: detectors.heads.PerLevelConv
_partial_: true
