defaults:
  - override /recipe@_global_.recipe: auto

_target_: detectors.data.read_yolo
root: data/yolo
limit: null # images a split
val_share: 0.2 # of the training images, held out when the data has no val split
reader_version: 2 # of the rules that find, split and limit the images; runs that do not state it had 1
row_format: auto # what rows of more than 6 fields are: box, polygon, polygon_and_columns, or auto to tell from the rows
