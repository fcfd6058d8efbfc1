_target_: detectors.heads.Towers
_partial_: true
depth: ${recipe.for_heads.tower_depth}
group_norm: ${recipe.for_heads.norm_all_towers}
level_scale: false
quality_tower: box
init_std: ${if:${.group_norm},${recipe.for_heads.normed_tower_std},null} # null is He's scale
