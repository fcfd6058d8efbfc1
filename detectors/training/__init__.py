"""Training: the step, the loop, checkpoints and run folders."""
