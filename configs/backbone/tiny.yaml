# One block a stage and a quarter of the width, from scratch.
defaults: [_resnet, _self_]
depth: 10
width: 16
weights: null
