_target_: detectors.heads.ListedAnchors
sizes: [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]
pixel_scale: ${pixel_scale:416}
