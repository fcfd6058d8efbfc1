_target_: detectors.heads.Towers
_partial_: true
depth: 4
group_norm: false
level_scale: false
quality_tower: box
init_std: null # He's; the papers use 0.01
