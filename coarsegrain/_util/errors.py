"""The errors that a user is meant to read."""


class CoarsegrainError(Exception):
    """A failure with a complete message. The command prints it and exits with status 1."""


class InputError(CoarsegrainError, ValueError):
    """Bad data or a request that the data cannot meet. The command exits with status 2."""


class ConfigError(InputError):
    """A bad config. `key` is the dotted path of the entry at fault."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class ConvergenceError(CoarsegrainError):
    """An iteration stopped short of its accuracy."""


class PluginError(CoarsegrainError):
    """A component broke its contract."""


class SizeError(InputError):
    """The constraints need at least `least` groups."""

    def __init__(self, message: str, least: int) -> None:
        super().__init__(message)
        self.least = least
