"""From a source's settings to the source. Each kind is imported only when it is used."""

import inspect
import pkgutil
import runpy
from pathlib import Path

from mcweather.errors import ConfigError
from mcweather.sources.base import Source
from mcweather.sources.settings import FileSettings, PythonSettings, SourceSettings, SqlSettings


def open_source(settings: SourceSettings, base: Path) -> Source:
    """Relative paths in `settings` start from the folder `base`."""
    if isinstance(settings, FileSettings):
        from mcweather.sources.folder import FolderSource

        return FolderSource(settings, base)
    if isinstance(settings, SqlSettings):
        from mcweather.sources.sql import SqlSource

        return SqlSource(settings, base)
    if isinstance(settings, PythonSettings):
        return _own_source(settings, base)
    from mcweather.sources.feeds.source import FeedSource

    return FeedSource(settings)


def _own_source(settings: PythonSettings, base: Path) -> Source:
    place = f'factory = "{settings.factory}"'
    module, _, name = settings.factory.rpartition(":")
    try:
        if module.endswith(".py"):
            factory = runpy.run_path(str(base / module)).get(name)
        else:
            factory = pkgutil.resolve_name(settings.factory)
    except (ImportError, AttributeError, OSError, SyntaxError, ValueError) as error:
        raise ConfigError(f"{place} cannot be loaded: {error}. Name an installed module or a .py file.") from error
    if not (isinstance(factory, type) and issubclass(factory, Source)):
        raise ConfigError(f"{place} does not name a subclass of mcweather.sources.base.Source.")
    try:
        inspect.signature(factory).bind(**settings.options)
    except TypeError as error:
        raise ConfigError(f"{place} does not take these options: {error}.") from None
    return factory(**settings.options)
