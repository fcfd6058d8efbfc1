# @package _global_
recipe:
  max_steps: null # shortens the schedule to fit
  short_side: ${.image_size}
  resnet50_weights: imagenet # what backbone=resnet50 starts from
  optimizer: adamw # sgd or muon
  lr: 2.0e-4
  backbone_lr_factor: 1 # 0 freezes the backbone
  momentum: 0.9
  weight_decay: 0.05
  warmup_steps: 100
  warmup_share: 0.3333333333333333 # of the run, if that is shorter
  schedule: cosine
  drops: [0.666667, 0.916667] # for schedule=steps: the shares of the run at which the rate falls tenfold
  clip: 10
  accumulate: 1 # parts in which each process takes its share of a batch; the gradient stays the same
  precision: auto # bfloat16 where the device has it; else float16 on a GPU, and float32 on a CPU
  bfloat16_on_cpu: true # false keeps `auto` at float32 on every CPU
  checkpoint_every: 1000 # steps
  validate_every: 1 # epochs
  views: null # fixed augmented forms of each image; null draws new ones every epoch
  channel_dropout: 0 # on the backbone's maps
  augment:
    flip: 0.5 # the chance of a mirror
    scale_jitter: 1 # the least factor by which an image is scaled; 0.8 gives a short side of 640 to 800
    zoom: 1 # the most by which an image is enlarged or shrunk within its frame
    zoom_out: 1 # SSD's recipe has 4,
    crop: false # true
    colour: false # and true
  for_heads:
    least_pixel_scale: 0.5 # settings in pixels shrink with the images, down to this share of their paper's values
    tower_depth: 4 # convolutions in the class tower, and in the box tower
    norm_all_towers: false # true gives GroupNorm to RetinaNet's towers too
    normed_tower_std: 0.01 # under GroupNorm, the first weights' size only sets how fast the rate changes them
    proposals: 1000 # an image, for two-stage heads,
    regions: 512 # and how many of them are trained on
    hidden: 1024 # the width of the second stage's layers
neck:
  layer_norm: false # on the backbone's maps
