defaults: [_resnet, _self_]
depth: 18
