"""The errors that a user can act on. Each message names the place, the cause and the way out."""

import json
from collections.abc import Callable
from typing import NamedTuple


class Setting(NamedTuple):
    """Advice to declare something: `units.wind_speed = "km/h"` in the config, or the option of that name."""

    name: str
    value: str | int | list[str]
    key: str = ""

    def __str__(self) -> str:
        key = self.key if self.key.isidentifier() or not self.key else json.dumps(self.key, ensure_ascii=False)
        return f"{self.name}{'.' if key else ''}{key} = {json.dumps(self.value, ensure_ascii=False)}"


class Message(str):
    """Text whose advice stays data, so that each interface can spell it in its own way."""

    parts: tuple[object, ...]

    def __new__(cls, *parts: object) -> Message:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(piece for part in parts for piece in getattr(part, "parts", [part]))
        return message

    def spelled(self, spell: Callable[[Setting], str]) -> str:
        return "".join(spell(part) if isinstance(part, Setting) else str(part) for part in self.parts)


class McweatherError(Exception):
    """Takes the parts of a `Message`, which the command line shows with no traceback."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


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
