defaults: [_resnet, _self_]
depth: 50
weights: ${recipe.resnet50_weights} # imagenet, coco, a file, or null to train from scratch
