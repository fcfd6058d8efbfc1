_target_: detectors.backbones.ResNet
width: 64
weights: imagenet # a file, or null to train from scratch
norm: ${if:${.weights},frozen_batch,group}
frozen_stages: ${if:${.weights},2,0} # the stem and the first stage
