defaults:
  - _hydra
  - _results
  - _self_
  - backbone: null # never read, but a data set's config names a recipe, which names a backbone
  - recipe: null
  - data: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null # a run folder (its last checkpoint) or a file
split: val
device: auto
workers: auto
output_dir: null # a folder under runs/eval/
evaluator: ultrafast # or pycocotools
allow: [] # modules outside Anchorlab that the checkpoint may build its parts from

# What is left null below is the checkpoint's own.
data:
  root: null
  limit: null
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
      Score a checkpoint, or any COCO results file. --json prints the metrics as JSON.

        anchorlab eval checkpoint=RUN [data=coco data.root=PATH split=test]
        anchorlab eval detections=results.json annotations=instances_val2017.json

      == Keys ==
      $CONFIG
      ${hydra.help.footer}
