"""The one exception that users are meant to see."""


class SpotlinkError(ValueError):
    """A fault in the input or the settings. The message names the cause and the fix."""
