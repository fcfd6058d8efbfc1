_target_: detectors.heads.NMS
