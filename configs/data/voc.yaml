defaults:
  - override /recipe@_global_.recipe: auto

_target_: detectors.data.read_voc
root: data/voc
limit: null # images a split
val_share: 0.2 # of the training images, held out when the data has no val split
reader_version: 2 # of the rules that find, split and limit the images; runs that do not state it had 1
boxes_follow: auto # where a stated size is not the image file's: stated, file, or auto to tell from the boxes
