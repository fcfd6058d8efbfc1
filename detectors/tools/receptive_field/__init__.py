"""`anchorlab receptive-field`: what each level sees."""
