defaults:
  - override /recipe@_global_.recipe: quick

_target_: detectors.data.read_yolo
root: data/yolo
limit: null # images a split
val_share: 0.2 # of the training images, held out when the data has no val split
