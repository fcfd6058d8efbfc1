"""One reader for each format. What they share is one folder up: `layout`, `names`, `splits` and `image_files`."""
