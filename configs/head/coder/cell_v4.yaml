_target_: detectors.heads.CellCoder
span: 1
margin: 1.6
bounded: false
