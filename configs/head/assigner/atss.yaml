_target_: detectors.heads.ATSSAssigner
top_k: 9
