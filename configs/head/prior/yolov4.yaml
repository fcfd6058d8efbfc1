_target_: detectors.heads.ListedAnchors
sizes: [[12, 16], [19, 36], [40, 28], [36, 75], [76, 55], [72, 146], [142, 110], [192, 243], [459, 401]]
pixel_scale: ${pixel_scale:608}
