"""The one exception that commands show without a traceback."""


class UserError(Exception):
    """A mistake in a file or a setting. The message names it, and the way out, in a line or two."""
