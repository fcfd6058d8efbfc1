defaults: [_resnet, _self_]
depth: 34
