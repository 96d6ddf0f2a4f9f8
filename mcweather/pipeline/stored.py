"""From a network's config to its store, its settings in use and its data."""

from contextlib import AbstractContextManager
from datetime import timedelta

from mcweather.config import Network
from mcweather.core.observations import Observations
from mcweather.core.times import Period, ceil
from mcweather.errors import InputError
from mcweather.filling.settings import FillSettings
from mcweather.store import observations, series
from mcweather.store.network import NetworkStore, connect
from mcweather.store.scores import tuned_options


def open_store(network: Network) -> AbstractContextManager[NetworkStore]:
    return connect(network.database_url(), network.name, network.step, network.fill.known_variables)


def settings_in_use(network: Network, store: NetworkStore) -> FillSettings:
    """The config's, with the options of the latest tuning that won on its test weeks."""
    tuned = tuned_options(store, network.method, network.fill.options.get(network.method, {}))
    if tuned is None:
        return network.fill
    return network.fill.model_copy(update={"options": network.fill.options | {network.method: tuned}})


def read_record(network: Network, period: Period, *, days: int | None = None) -> tuple[Observations, FillSettings]:
    """What is held of the period, or only its last `days`, and the settings in use."""
    with open_store(network) as store:
        held = observations.extent(store, period)
        if held and days:
            held = observations.extent(store, Period(held.end - timedelta(days) + network.step, held.end))
        if held is None:
            raise InputError(
                f'Network "{network.name}" has no observations in that period. `mcweather run` pulls them.'
            )
        return observations.read_observations(store, *held), settings_in_use(network, store)


def stored_part(store: NetworkStore, wanted: Period) -> Period:
    """What the series has of a period."""
    if (held := series.extent(store)) is None:
        raise InputError(f'Network "{store.name}" has no series yet. `mcweather run` makes one.')
    period = Period(ceil(max(wanted.start, held.start), store.step), min(wanted.end, held.end))
    if period.start > period.end:
        raise InputError(f'Network "{store.name}" has no values in that period. Its series runs from {held}.')
    return period
