_target_: detectors.heads.Towers
_partial_: true
depth: 4
group_norm: true
level_scale: true
quality_tower: class
init_std: null # He's; the papers use 0.01
