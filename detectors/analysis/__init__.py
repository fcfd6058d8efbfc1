"""What can be learnt about a data set or a detector without training."""
