"""The service's one TOML file. Paths in it are relative to the file; secrets stay in the environment."""

import re
import tomllib
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from mcweather.background.settings import BackgroundSettings
from mcweather.core.messages import chosen, way_out
from mcweather.core.times import STEP_MINUTES, utc
from mcweather.core.urls import from_environment
from mcweather.errors import ConfigError
from mcweather.evaluation.settings import Budget
from mcweather.filling.settings import FillSettings
from mcweather.flags import METHODS
from mcweather.quality.settings import SILENT_HOURS
from mcweather.sources.settings import FeedSettings, SourceSettings

FORMAT = 1
DEFAULT_NAME = "mcweather.toml"
# MeteoSwiss serves the whole of yesterday from about 12 UTC.
METEOSWISS_NIGHT = "30 13 * * *"
# Checked here because a name becomes part of file names and DAG ids.
_NETWORK_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}")
# Finds the networks in a file that is not valid TOML.
_NETWORK_TABLE = re.compile(rf"""(?m)^[ \t\[]*networks\.["']?({_NETWORK_NAME.pattern})""")
_PASSWORD = re.compile(r"://[^/]*:.*@|[?&](ssl)?password=")


def _cron(text: str | None) -> str | None:
    if text in (None, "off"):
        return None
    if not re.fullmatch(r"@[a-z]+|\S+( +\S+){4}", str(text)):
        raise ValueError('write a cron line such as "30 2 * * *", or "off"')
    return text


Cron = Annotated[str | None, AfterValidator(_cron)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Schedule(_Table):
    """When Airflow starts each DAG, in UTC."""

    ingest: Cron = "*/30 * * * *"
    night: Cron = "30 2 * * *"
    health: Cron = "15 * * * *"
    retune: Cron = "0 12 * * 0"


class HealthLimits(_Table):
    stale_hours: float = Field(default=26, gt=0)
    missed_hours: float = Field(default=30, gt=0)
    silent_hours: float = Field(default=SILENT_HOURS, gt=0)


class Attributes(_Table):
    """What the archive's files say about their owner."""

    title: str = ""
    institution: str = ""
    credit: str = ""
    license: str = ""


class DatabaseSettings(_Table):
    database: str | None = None
    database_env: str | None = None

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        if self.database and self.database_env:
            raise ValueError("give database or database_env, not both")
        if _PASSWORD.search(self.database or ""):
            raise ValueError(
                "database holds a password. Put the URL in an environment variable, and name that in database_env"
            )
        if self.database_env is not None and not self.database_env.isidentifier():
            raise ValueError("database_env takes the name of an environment variable, not the URL itself")
        return self

    def url(self, base: Path) -> str:
        given = from_environment(self.database_env) if self.database_env else self.database or "mcweather.db"
        if given.startswith("sqlite:///") or ("://" not in given and not self.database_env):
            return f"sqlite:///{base / Path(given.removeprefix('sqlite:///')).expanduser()}"
        return given


class NetworkSettings(_Table):
    """A table `[networks.NAME]`."""

    sources: tuple[SourceSettings, ...] = Field(min_length=1)
    stations: Path | None = None
    step_minutes: int = 10
    start: Annotated[datetime, AfterValidator(utc)] | None = None
    method: str = "auto"
    variables: tuple[str, ...] = ()
    refill_days: int = Field(default=7, ge=1, le=366)
    holdouts: bool = True
    archive: Path
    work: Path
    report: Path
    fill: FillSettings = FillSettings()
    background: BackgroundSettings | None = None
    tuning: Budget = Budget()
    attributes: Attributes = Attributes()
    schedule: Schedule = Schedule()
    health: HealthLimits = HealthLimits()

    @field_validator("step_minutes")
    @classmethod
    def _is_a_step(cls, minutes: int) -> int:
        if minutes not in STEP_MINUTES:
            raise ValueError("the step must divide an hour, or be whole hours that divide a day")
        return minutes

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        chosen(self.method, METHODS, "there is no method")
        chosen(self.variables, list(self.fill.known_variables), "there is no variable")
        return self


class Network(NetworkSettings):
    """A network's settings with absolute paths, and all else that its steps need."""

    name: str
    base: Path
    store: DatabaseSettings

    @property
    def step(self) -> timedelta:
        return timedelta(minutes=self.step_minutes)

    @property
    def background_cache(self) -> Path:
        return self.work / "background"

    @property
    def named_sources(self) -> dict[str, SourceSettings]:
        """By the name under which their deliveries are recorded: their own, else the provider or the kind."""
        counts: Counter[str] = Counter()
        named = {}
        for source in self.sources:
            name = getattr(source, "name", None) or getattr(source, "provider", source.kind)
            counts[name] += 1
            named[name if counts[name] == 1 else f"{name}-{counts[name]}"] = source
        return named

    def database_url(self) -> str:
        """May hold a password: never show or store it."""
        return self.store.url(self.base)


class _File(DatabaseSettings):
    version: int = FORMAT
    networks: dict[str, NetworkSettings] = Field(min_length=1)


@dataclass(frozen=True)
class Config:
    path: Path
    networks: dict[str, Network]

    def select(self, name: str | None = None) -> list[Network]:
        """The named network, or all."""
        if name is not None and name not in self.networks:
            raise ConfigError(f'{self.path} has no network "{name}". It has {", ".join(self.networks)}.')
        return [network for network in self.networks.values() if name in (None, network.name)]

    def network(self, name: str | None = None) -> Network:
        """The named network, or the only one."""
        selected = self.select(name)
        if len(selected) > 1:
            raise ConfigError(f"{self.path} has several networks. Choose with --network: {', '.join(self.networks)}.")
        return selected[0]


def load_config(path: str | Path, *, needs_sources: bool = True) -> Config:
    """A job that is given its files needs no sources, and no path in a source."""
    config, faults = load_sound_networks(path, needs_sources=needs_sources)
    if faults:
        raise ConfigError("\n".join(dict.fromkeys("\n".join(faults.values()).splitlines())))
    return config


def load_sound_networks(path: str | Path, *, needs_sources: bool = True) -> tuple[Config, dict[str, str]]:
    """The networks that can run, and what is wrong for each of the others: under "" if it has no usable name."""
    path, text = Path(path).expanduser().absolute(), ""
    try:
        text = _read(path)
        content = _parsed(path, text)
    except ConfigError as error:
        return Config(path, {}), dict.fromkeys(_NETWORK_TABLE.findall(text) or [""], str(error))
    tables = content["networks"] if isinstance(content.get("networks"), dict) else {}
    _add_default_paths(tables)
    if not needs_sources:
        _add_default_sources(tables)
    faults = _faults_by_network(path, content, list(tables))
    sound = {name: table for name, table in tables.items() if name not in faults}
    # The checks across the file's own settings run only once the networks pass.
    if sound and faults:
        faults |= _faults_by_network(path, content | {"networks": sound}, list(sound))
    if sound.keys() <= faults.keys():
        return Config(path, {}), _by_usable_name(faults)
    file = _File.model_validate(content | {"networks": sound})
    store = DatabaseSettings(database=file.database, database_env=file.database_env)
    networks = {name: _located(name, settings, path.parent, store) for name, settings in file.networks.items()}
    for key in ("archive", "work", "report"):
        paths = {name: str(getattr(network, key)).casefold() for name, network in networks.items()}
        for name in (name for name in paths if list(paths.values()).count(paths[name]) > 1):
            faults[name] = f"{path}: two networks have the same {key} path. Give each its own."
    return Config(path, {name: networks[name] for name in networks if name not in faults}), _by_usable_name(faults)


def _read(path: Path) -> str:
    try:
        # What is not UTF-8 is refused later, when the networks' names are known.
        return path.read_text("utf-8-sig", "surrogateescape")
    except FileNotFoundError:
        raise ConfigError(f"{path} does not exist. Name the config with --config, or run `mcweather init`.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. --config takes the TOML file.") from None


def _parsed(path: Path, text: str) -> dict[str, Any]:
    try:
        content = tomllib.loads(text.encode(errors="surrogateescape").decode())
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    if isinstance(content.get("version"), int) and content["version"] > FORMAT:
        raise ConfigError(f"{path} has version {content['version']}, from a newer mcweather. Upgrade this one.")
    return content


def _add_default_paths(tables: dict[str, Any]) -> None:
    for number, (name, table) in enumerate(tables.items()):
        if isinstance(table, dict):
            table.setdefault("archive", f"archive/{name}")
            table.setdefault("work", f"work/{name}")
            table.setdefault("report", f"report-{name}.html" if number else "report.html")


def _add_default_sources(tables: dict[str, Any]) -> None:
    for table in (table for table in tables.values() if isinstance(table, dict)):
        sources = table["sources"] = table.get("sources") or [{}]
        for source in sources if isinstance(sources, list) else ():
            if isinstance(source, dict) and source.get("kind", "files") == "files":
                source.setdefault("path", ".")


def _faults_by_network(path: Path, content: dict[str, Any], names: list[str]) -> dict[str, str]:
    """One outside the networks' tables stops them all: it may be a misspelt `database`."""
    lines = defaultdict(list)
    for name in (name for name in names if not _NETWORK_NAME.fullmatch(name)):
        lines[name].append(f'{path}: "{name}" cannot name a network. Use up to 60 letters, digits, - and _.')
    try:
        _File.model_validate(content)
    except ValidationError as error:
        for fault in _faults(error):
            own = fault["loc"][1:2] if fault["loc"][:1] == ("networks",) else ()
            for name in own or names or [""]:
                lines[name].append(f"{path}: {_explain(fault)}")
    return {name: "\n".join(lines[name]) for name in lines}


def _by_usable_name(faults: dict[str, str]) -> dict[str, str]:
    return {name if _NETWORK_NAME.fullmatch(name) else "": fault for name, fault in faults.items()}


def _located(name: str, settings: NetworkSettings, base: Path, store: DatabaseSettings) -> Network:
    fields: dict[str, Any] = {
        key: base / value.expanduser() if isinstance(value, Path) else value for key, value in settings
    }
    if (background := settings.background) and background.path:
        fields["background"] = background.model_copy(update={"path": base / background.path.expanduser()})
    fields["fill"] = settings.fill.at_step(settings.step_minutes)
    feeds = [source for source in settings.sources if isinstance(source, FeedSettings)]
    if "night" not in settings.schedule.model_fields_set and any(feed.provider == "meteoswiss" for feed in feeds):
        fields["schedule"] = settings.schedule.model_copy(update={"night": METEOSWISS_NIGHT})
    return Network.model_construct(settings.model_fields_set, name=name, base=base, store=store, **fields)


def _faults(error: ValidationError) -> list[Any]:
    """Without the complaints that a list is too short which only follow from a fault in its items."""
    faults = error.errors(include_input=False)
    within = {fault["loc"][:end] for fault in faults for end in range(len(fault["loc"]))}
    return [fault for fault in faults if fault["type"] != "too_short" or fault["loc"] not in within]


def _explain(fault: Any) -> str:
    """The value itself is left out: it might be a secret."""
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        schema = _File.model_json_schema()
        keys = {key for table in (schema, *schema["$defs"].values()) for key in table.get("properties", ())}
        key = fault["loc"][-1]
        return f"{place} is not a setting. " + (
            "It belongs in another table." if key in keys else way_out(key, sorted(keys))
        )
    cause = "it is required" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{place}: {cause}." if place else f"{cause}."
