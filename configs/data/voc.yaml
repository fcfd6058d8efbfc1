defaults:
  - override /recipe@_global_.recipe: quick

_target_: detectors.data.read_voc
root: data/voc
limit: null # images a split
