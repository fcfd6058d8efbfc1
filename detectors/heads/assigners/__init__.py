"""Label assignment: which priors learn which object. One family of rules a file."""
