_target_: detectors.heads.CenterBoxAssigner
radius: 1.5 # center sampling, in strides; null takes the whole box
regress_ranges: [64, 128, 256, 512] # pixels, at which P3, P4, P5 and P6 hand over to the next level
level_range: 8 # scales those ranges: 4 halves them, 16 doubles them, and null lets any level learn any size
pixel_scale: ${pixel_scale:1333}
