"""Speed beside torchvision, measured in one run."""
