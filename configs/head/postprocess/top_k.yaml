# No suppression, for heads that are trained one-to-one.
_target_: detectors.heads.TopK
