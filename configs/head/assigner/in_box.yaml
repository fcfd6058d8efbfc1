_target_: detectors.heads.CenterBoxAssigner
radius: null # every point in the box
level_range: 8 # strides; null lets any level learn any size
pixel_scale: ${pixel_scale:1333}
