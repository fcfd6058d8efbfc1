_target_: detectors.heads.CenterBoxAssigner
radius: null # every point in the box
regress_ranges: [64, 128, 256, 512] # pixels, at which P3, P4, P5 and P6 hand over to the next level
level_range: 8 # scales those ranges: 4 halves them, 16 doubles them, and null lets any level learn any size
pixel_scale: ${pixel_scale:1333}
