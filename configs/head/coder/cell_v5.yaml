_target_: detectors.heads.CellCoder
span: 2
margin: 0
bounded: true
