"""The losses: on classes, and on boxes and their quality."""
