_target_: detectors.heads.Centerness
