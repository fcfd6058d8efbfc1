# Later groups may choose for earlier ones: the data brings a recipe, and the recipe a backbone. What you type wins.
defaults:
  - _hydra
  - _self_
  - neck: fpn
  - backbone: resnet18
  - head: fcos
  - recipe: demo
  - data: shapes
  - study: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
variant: null # of the study; with -m, all of them
device: auto # cpu, cuda, or cuda when there is one
processes: 1 # that share each batch, one a GPU
parallel: auto # jobs of a sweep at once: one on each GPU, or else on each core
workers: auto # that load images
cache_gb: 20 # the most disk that a frozen backbone's maps take, over all runs; 0 turns their cache off
compile: auto # true, false, or on CUDA when the run is long enough to repay it
output_dir: null # a folder under runs/, named by the experiment
resume: null # a run or a sweep's folder, to finish with its own settings
allow: [] # modules outside Anchorlab that resume= may build parts from
init_from: null # a run or checkpoint to fine-tune
evaluator: ultrafast # or pycocotools

test:
  batch_size: 8
  score_floor: 0.001
  candidates: 3000 # an image, before NMS
  nms_iou: 0.6
  class_agnostic_nms: false # whether a box also suppresses those of other classes
  max_detections: null # 100, or twice the most crowded validation image's objects if it has more

hydra:
  help:
    template: |
      Train a detector, or with -m one for each combination of values.

        anchorlab train -m head=fcos,ssd,faster_rcnn data=voc data.root=PATH
        anchorlab train -m study=heads data=voc data.root=PATH
        anchorlab train resume=RUN

      == Choices ==
      $APP_CONFIG_GROUPS
      == Keys ==
      $CONFIG
      ${hydra.help.footer}
