"""`anchorlab inspect`: what was read from a data set, and what is wrong with it."""
