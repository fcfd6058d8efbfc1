defaults:
  - _hydra
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: null # a run folder (its last checkpoint) or a file
output: null # FILE.onnx
source: null # an image or a folder of them to check the file on, besides generated ones
allow: [] # modules outside Anchorlab that the checkpoint may build its parts from

# These are built into the file. What is left null is the checkpoint's own.
test:
  score_floor: null
  candidates: null
  nms_iou: null
  class_agnostic_nms: null
  max_detections: null

hydra:
  help:
    template: |
      Write a checkpoint as ONNX, with decoding and NMS, and check it against PyTorch. --json prints the check.

        anchorlab export checkpoint=runs/demo/head=fcos output=fcos.onnx

      == Keys ==
      $CONFIG
      ${hydra.help.footer}
