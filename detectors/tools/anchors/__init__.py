"""`anchorlab anchors`: anchors fitted to the labels, and advice on a head's."""
