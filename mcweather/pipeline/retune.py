"""Search for better options on the stored observations. The nights adopt them only if they won on the test weeks."""

from datetime import datetime
from math import isfinite
from typing import Any

from mcweather.config import Network
from mcweather.errors import InputError
from mcweather.evaluation.tuning import TUNING_DAYS, Tuning, tune
from mcweather.pipeline.access import open_store, read_raw
from mcweather.store.scores import store_tuning
from mcweather.times import utc


def retune(network: Network, as_of: datetime | None = None) -> list[dict[str, Any]]:
    """What was found, and whether it is adopted. A record that is still too short is no failure."""
    try:
        data, stations, settings = read_raw(network, end=as_of, days=TUNING_DAYS)
        tuning = tune(
            data,
            method=network.method,
            variables=[name for name in network.variables if name in data] or None,
            stations=stations if len(stations) else None,
            settings=settings,
            budget=network.tuning,
            seed=utc(as_of).toordinal(),
        )
    except InputError as error:
        return [{"method": network.method, "won": False, "options": {}, "message": str(error)}]
    record(network, tuning)
    return [{"method": tuning.method, "won": bool(tuning.won), "options": tuning.options, "message": tuning.message}]


def record(network: Network, tuning: Tuning) -> None:
    with open_store(network) as store:
        store_tuning(
            store,
            tuning.method,
            network.fill.options.get(tuning.method, {}),
            tuning.options,
            won=bool(tuning.won),
            test_ratio=float(tuning.test_ratio) if isfinite(tuning.test_ratio) else None,
            message=tuning.message,
        )
