defaults:
  - override /recipe@_global_.recipe: demo

_target_: detectors.data.generate_shapes
limit: null # images a split
train_images: 2000
val_images: 200
side: 128
objects: [1, 5]
size: [0.14, 0.5] # sqrt(width * height), as a share of the side
max_aspect: 2.5
max_overlap: 0.3 # of two boxes, as a share of the smaller
seed: 0 # of the scenes; the run's seed does not change them
