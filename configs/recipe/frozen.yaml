# @package _global_
# A whole study within the hour on a CPU: the backbone's maps are computed once, and every head and seed shares them.
defaults:
  - _small_data

recipe:
  image_size: ${fit_image_size:320,512} # the least and the most
  epochs: ${fit_epochs:4,800} # at least so many epochs, and so many steps
  # A backbone with no weights to start from has to train.
  backbone_lr_factor: ${if:${oc.select:backbone.weights,null},0,1}
  views: ${if:${.backbone_lr_factor},null,${fit_views:8}}
