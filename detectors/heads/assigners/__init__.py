"""Which priors learn which object? One rule a file."""
