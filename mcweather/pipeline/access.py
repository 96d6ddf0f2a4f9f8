"""From a network's config to its store, its settings in use and its data."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta

import pandas as pd
import xarray as xr

from mcweather.config import Network
from mcweather.errors import InputError, McweatherError
from mcweather.filling.settings import FillSettings
from mcweather.store import observations
from mcweather.store.network import NetworkStore, connect
from mcweather.store.scores import tuned_options
from mcweather.store.sensors import ALL_TIME
from mcweather.store.stations import read_stations
from mcweather.times import Period, utc

# Told what is being done, and what share of the whole is done.
Progress = Callable[[str, float], None]


def quiet(label: str, share: float) -> None:
    """The progress that nobody watches."""


def open_store(network: Network) -> AbstractContextManager[NetworkStore]:
    return connect(network.database_url(), network.name, network.step, network.fill.table)


def settings_in_use(network: Network, store: NetworkStore) -> FillSettings:
    """The config's, with the options of the latest tuning that won on its test weeks."""
    tuned = tuned_options(store, network.method, network.fill.options.get(network.method, {}))
    if tuned is None:
        return network.fill
    return network.fill.model_copy(update={"options": network.fill.options | {network.method: tuned}})


def read_raw(
    network: Network, start: datetime | None = None, end: datetime | None = None, *, days: int = 112
) -> tuple[xr.Dataset, pd.DataFrame, FillSettings]:
    """Observations, station table and settings, as `mcweather.fill` takes them; by default the last `days` held."""
    with open_store(network) as store:
        held = observations.extent(store, Period(utc(start or ALL_TIME.start), utc(end)))
        if held and not start:
            held = observations.extent(store, Period(held.end - timedelta(days) + network.step, held.end))
        if held is None:
            raise InputError(
                f'Network "{network.name}" has no observations in that period. `mcweather run` pulls them.'
            )
        return observations.read_observations(store, *held), read_stations(store), settings_in_use(network, store)


def describe(error: Exception) -> str:
    """A failure as it is stored and shown. Foreign code may quote a URL, so passwords are taken out."""
    message = str(error) if isinstance(error, McweatherError) else f"{type(error).__name__}: {error}"
    message = re.sub(r"(://[^/\s:]*:)\S+@", r"\1***@", message)
    return message.replace("\0", "").encode(errors="replace").decode()
