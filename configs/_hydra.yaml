# Anchorlab names and fills its own folders, so Hydra makes none and writes no log.
defaults:
  - _self_

hydra:
  run:
    dir: .
  sweep:
    dir: ${if:${output_dir},${output_dir},runs}
    subdir: .
  output_subdir: null
  job:
    chdir: false
  help:
    header: ""
    footer: Hydra's own flags are under --hydra-help.
