defaults:
  - override /recipe@_global_.recipe: 1x

_target_: detectors.data.read_coco
root: data/coco
limit: null # images a split
