defaults:
  - _hydra
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: null # coco or voc
output_dir: data # the set goes into a folder of its name here
mirror: null # the address of a folder that holds the same archives

hydra:
  help:
    template: |
      Fetch and unpack COCO 2017 or Pascal VOC 2007.

        anchorlab download voc

      == Keys ==
      $CONFIG
      ${hydra.help.footer}
