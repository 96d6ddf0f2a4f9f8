"""The config that `mcweather init` writes."""

from pathlib import Path

from mcweather.config import DEFAULT_NAME, FORMAT, load_config
from mcweather.errors import ConfigError
from mcweather.sources.settings import FEED_NAMES

_HEAD = """\
# Paths are relative to this file. docs/configuration.md lists every setting.
version = {version}

# A SQLite file. For PostgreSQL, name the environment variable that holds its URL instead.
database = "mcweather.db"
# database_env = "MCWEATHER_DATABASE_URL"

[networks.{name}]
step_minutes = {step_minutes}
{stations}
# Written into every file of the archive.
[networks.{name}.attributes]
# institution = "Your weather service"
# license = "CC BY 4.0"

[[networks.{name}.sources]]
"""
_STATIONS = """\
# Columns station, lat, lon, altitude; optionally start, end and any others.
stations = "stations.csv"
"""
_FILES = """\
kind = "files"
# Drop observation files here: time, station, air_temperature, ...
path = "incoming"
# timezone = "Europe/Brussels"  # of stamps that carry none; otherwise UTC
# columns = { air_temperature = "TA" }
# units = { air_temperature = "K" }
"""
_SQL = '''\
kind = "sql"
# The environment variable that holds the URL of your own database.
url_env = "OBSERVATIONS_URL"
query = """
SELECT time, station, air_temperature FROM observations
WHERE time >= :since AND time <= :until
"""
'''
_FEED = """\
kind = "feed"
provider = "{provider}"
# Every station, unless you choose some.
# stations = ["ID", "ID"]
# area = {{ south = 46.0, north = 47.0, west = 7.0, east = 8.0 }}
"""
SOURCES = {"files": _FILES, "sql": _SQL} | {name: _FEED.format(provider=name) for name in FEED_NAMES}


def write_starter(folder: Path, source: str = "files", step_minutes: int = 10) -> Path:
    """Write a config, and the drop folder if it has one. Overwrites nothing."""
    if source not in SOURCES:
        raise ConfigError(f'There is no source "{source}". Choose from {", ".join(SOURCES)}.')
    is_feed = source in FEED_NAMES
    head = _HEAD.format(
        version=FORMAT,
        name=source if is_feed else "main",
        step_minutes=step_minutes,
        stations="" if is_feed else _STATIONS,
    )
    path = folder / DEFAULT_NAME
    if path.exists():
        raise ConfigError(f"{path} already exists. Edit it, or name another folder.")
    try:
        (folder / "incoming" if source == "files" else folder).mkdir(parents=True, exist_ok=True)
        path.write_text(head + SOURCES[source], "utf-8")
        load_config(path)
    except OSError as error:
        raise ConfigError(f"{error.filename} cannot be written: {error.strerror}. Name another folder.") from None
    except ConfigError:
        path.unlink()
        raise
    return path
