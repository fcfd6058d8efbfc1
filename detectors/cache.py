"""Where Anchorlab keeps what it can compute again. Deleting that folder loses nothing but time."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """`ANCHORLAB_CACHE`, or else the user's cache folder. It may not exist yet."""
    return Path(os.environ.get("ANCHORLAB_CACHE") or user_cache_path("anchorlab", appauthor=False)).expanduser()
