# Needs the timm extra.
_target_: detectors.backbones.TimmModel
name: ??? # any of timm.list_models()
weights: imagenet # a file, or null to train from scratch
norm: ${if:${.weights},frozen_batch,group}
options: {} # further arguments of timm.create_model
