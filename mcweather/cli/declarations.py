"""The declarations of `sources.settings` as options, under the same names."""

import inspect
import shlex
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from mcweather.errors import ConfigError, InputError, Message, Setting
from mcweather.sources.settings import Declarations, Flags

_FIELDS = Declarations.model_fields


def with_declarations(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` an option for each declaration, in place of its last parameter, `declared`."""

    @wraps(command)
    def run(**options: Any) -> None:
        given = {name: _parsed(name, texts) for name in _FIELDS if (texts := options.pop(name))}
        try:
            declared = Declarations(**given)
        except ValidationError as error:
            first = error.errors()[0]
            place = " ".join([_flag(str(first["loc"][0])), *map(str, first["loc"][1:2])])
            raise ConfigError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None
        try:
            command(**options, declared=declared)
        except InputError as error:
            raise InputError(as_options(Message(*error.args))) from None

    parameters = [*list(inspect.signature(command).parameters.values())[:-1], *map(_option, _FIELDS)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def as_options(text: str) -> str:
    """A message, with its advice as options."""

    def option(setting: Setting) -> str:
        value = setting.value[0] if isinstance(setting.value, list) else setting.value
        return f"{_flag(setting.name)} {shlex.quote(f'{setting.key}={value}' if setting.key else str(value))}"

    return Message(text).spelled(option)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _option(name: str) -> inspect.Parameter:
    field: Any = _FIELDS[name]
    option = typer.Option(help=field.description, rich_help_panel="Declarations", **field.json_schema_extra)
    repeats = isinstance(field.default, tuple | dict | Flags)
    annotation = Annotated[list[str] | None, option] if repeats else Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _parsed(name: str, texts: Any) -> Any:
    """A table of the config is given as KEY=VALUE, once for each entry."""
    field = _FIELDS[name]
    if not isinstance(field.default, dict | Flags):
        return texts
    pairs: dict[str, Any] = {}
    for text in texts:
        key, _, value = (part.strip() for part in text.partition("="))
        if not (key and value):
            raise ConfigError(f'{_flag(name)} takes NAME=VALUE, not "{text}". Repeat the option for each pair.')
        values = [flag.strip() for flag in value.split(",")] if isinstance(field.default, Flags) else [value]
        pairs[key] = value if field.annotation == dict[str, str] else [*pairs.get(key, []), *values]
    return pairs
