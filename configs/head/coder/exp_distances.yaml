_target_: detectors.heads.DistanceCoder
start: 4 # strides
exponential: true
pixel_scale: ${pixel_scale:1333}
