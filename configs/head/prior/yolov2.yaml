_target_: detectors.heads.ListedAnchors
sizes: [[18, 22], [60, 66], [107, 175], [252, 113], [313, 293]]
pixel_scale: ${pixel_scale:416}
