defaults:
  - _hydra
  - _self_
  - backbone: null # never read, but a data set's config names a recipe, which names a backbone
  - recipe: null
  - data: shapes
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

decode: true # every image, to find the broken ones; false opens only those on the sheets
output_dir: null # a folder under runs/inspect/

hydra:
  help:
    template: |
      Show what is read from a data set, and what is wrong with it. --json prints it as JSON.

        anchorlab inspect data=coco|voc|yolo data.root=PATH

      == Keys ==
      $CONFIG
      ${hydra.help.footer}
