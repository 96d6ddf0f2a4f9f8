"""The errors that a user can act on. Each message names the place, the cause and the way out."""


class McweatherError(Exception):
    """Shown by the command line as its message alone, with no traceback."""


class InputError(McweatherError, ValueError):
    """Data or an argument that cannot be used as it stands."""


class ConfigError(McweatherError, ValueError):
    """A setting that is missing, unknown or invalid."""


class SourceError(McweatherError):
    """A feed or a database did not deliver; the next run tries again."""


class StoreError(McweatherError):
    """The database or the archive cannot be read or written."""


class BusyError(StoreError):
    """Another run holds the network."""


class MissingExtraError(McweatherError):
    """An optional dependency is needed and is not installed."""


class SolverError(McweatherError):
    """A method could not produce finite estimates."""
