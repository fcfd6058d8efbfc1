"""`anchorlab assign`: which priors learn which objects."""
