_target_: detectors.heads.CellCoder
span: 1
margin: 0
bounded: false
