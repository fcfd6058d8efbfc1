defaults:
  - _hydra
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null # a run folder (its last checkpoint) or a file
source: null # an image, or a folder with its subfolders
output_dir: null # a folder under runs/predict/
threshold: auto # the least score that is drawn and counted; auto is the run's best by F1, or else 0.3
draw: true
draw_size: 2048 # a drawing's long side at most; small images are enlarged to 512; null keeps every size
device: auto
allow: [] # modules outside Anchorlab that the checkpoint may build its parts from

# What is left null below is the checkpoint's own.
test:
  batch_size: null
  score_floor: null
  candidates: null
  nms_iou: null
  class_agnostic_nms: null
  max_detections: null

hydra:
  help:
    template: |
      Run a checkpoint on images: writes detections.json and the images with their boxes. --json prints a summary.

        anchorlab predict checkpoint=runs/demo/head=fcos source=photos output_dir=found

      == Keys ==
      $CONFIG
      ${hydra.help.footer}
