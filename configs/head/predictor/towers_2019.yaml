_target_: detectors.heads.Towers
_partial_: true
depth: ${recipe.for_heads.tower_depth}
group_norm: true
level_scale: true
quality_tower: class
init_std: ${if:${.group_norm},${recipe.for_heads.normed_tower_std},null} # null is He's scale
