# @package _global_
recipe:
  max_steps: null # shortens the schedule to fit
  short_side: ${.image_size}
  optimizer: adamw
  lr: 2.0e-4
  momentum: 0.9
  weight_decay: 0.05
  warmup_steps: 100
  schedule: cosine
  drops: [0.666667, 0.916667] # for schedule=steps: the shares of the run at which the rate falls tenfold
  clip: 10
  accumulate: 1 # parts in which each process takes its share of a batch; the gradient stays the same
  precision: auto # bfloat16 on a GPU that has it, float16 on one that has not, float32 on a CPU
  checkpoint_every: 1000 # steps
  validate_every: 1 # epochs
  augment:
    flip: 0.5 # the chance of a mirror
    scale_jitter: 1 # the least factor by which an image is scaled; 0.8 gives a short side of 640 to 800
    zoom_out: 1 # SSD's recipe has 4,
    crop: false # true
    colour: false # and true
  for_heads:
    least_pixel_scale: 0.5 # settings in pixels shrink with the images, down to this share of their paper's values
    tower_depth: 4 # convolutions in the class tower, and in the box tower
    normed_tower_std: 0.01 # under GroupNorm, the first weights' size only sets how fast the rate changes them
    proposals: 1000 # an image, for two-stage heads,
    regions: 512 # and how many of them are trained on
    hidden: 1024 # the width of the second stage's layers
