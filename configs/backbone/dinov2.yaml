# ViT-S/14, trained without labels: the control that has seen no boxes. Needs the timm extra.
_target_: detectors.backbones.DINOv2
weights: lvd142m # a file, or null to train from scratch
