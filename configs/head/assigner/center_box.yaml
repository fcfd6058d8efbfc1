_target_: detectors.heads.CenterBoxAssigner
radius: 1.5 # strides; null takes the whole box
level_range: 8 # strides; null lets any level learn any size
pixel_scale: ${pixel_scale:1333}
