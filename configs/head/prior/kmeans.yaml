_target_: detectors.heads.FittedAnchors
k: 9
seed: 0 # of the fit; the run's seed does not change the anchors
sizes: null # fitted on the training split when the run starts
size: 5 # an anchor goes to the level where it is nearest to this many strides
pixel_scale: ${pixel_scale:1333}
