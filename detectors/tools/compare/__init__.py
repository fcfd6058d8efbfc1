"""`anchorlab compare`: finished runs, grouped and compared. Nothing here imports torch."""
