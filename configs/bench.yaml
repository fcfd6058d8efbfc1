defaults:
  - _hydra
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

heads: [fcos, faster_rcnn, ssd]
depth: 50 # of the ResNet
device: auto
compile: auto # on CUDA
classes: 80
objects: 7 # an image

# What is left null takes the device's usual value.
height: null
width: null
batch_size: null
repeats: null
usual:
  cuda: {height: 800, width: 1344, batch_size: 16, repeats: 20}
  cpu: {height: 256, width: 384, batch_size: 2, repeats: 5}

hydra:
  help:
    template: |
      Time a training step and inference beside torchvision's same model. --json prints the rows as JSON.

        anchorlab bench heads=[fcos] depth=18 batch_size=8

      == Keys ==
      $CONFIG
      ${hydra.help.footer}
