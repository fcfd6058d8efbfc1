# @package _global_
# Fine-tuning, for a GPU or more time: the backbone trains too, and every epoch's augmentation is new.
defaults:
  - _small_data

recipe:
  image_size: ${fit_image_size:384,640} # the least and the most
  epochs: ${fit_epochs:12,1000} # at least so many epochs, and so many steps
  backbone_lr_factor: ${if:${oc.select:backbone.weights,null},0.02,1}
