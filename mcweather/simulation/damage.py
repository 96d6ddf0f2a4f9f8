"""What goes wrong in a real network: outages and faulty sensors. Each function changes `values` in place."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.simulation.fields import Fields

# Instruments that a share of the stations lack, by the variables that each one gives.
OPTIONAL_INSTRUMENTS = {
    ("relative_humidity", "dew_point_temperature"): 0.04,
    ("air_pressure",): 0.2,
    ("wind_speed", "wind_speed_of_gust", "wind_from_direction"): 0.1,
    ("precipitation_amount",): 0.06,
    ("global_radiation",): 0.25,
    ("present_weather",): 0.3,
}
INSTRUMENTS = (("air_temperature",), *OPTIONAL_INSTRUMENTS)
NETWORK_OUTAGE_HOURS = 1

# The variables in which each fault can be told from weather; for spikes, with their height.
FREEZING = ("air_temperature", "relative_humidity", "air_pressure")
SPIKES = {"air_temperature": 14, "air_pressure": 25}
SENTINEL_IN = ("air_temperature", "relative_humidity", "wind_speed")
SENTINEL = 999


class Fault(NamedTuple):
    variable: str
    kind: str
    column: int
    rows: slice


def remove_instruments(values: Mapping[str, Floats], fields: Fields) -> None:
    stations = len(fields.terrain.east)
    for instrument, share in OPTIONAL_INSTRUMENTS.items():
        lacking = fields.rng(f"no {instrument}").choice(stations, int(share * stations), replace=False)
        for name in values.keys() & instrument:
            values[name][:, lacking] = np.nan


def add_outages(values: Mapping[str, Floats], fields: Fields) -> None:
    """Silence whole stations, single instruments and, once, the network."""
    for names, rarity in [(tuple(values), 1), *((instrument, 2) for instrument in INSTRUMENTS)]:
        rng = fields.rng("station outages" if rarity == 1 else f"outages of {names}")
        spells = [
            *_spells(fields, rng, days_apart=2 * rarity, hours=(fields.step_hours, 2)),
            *_spells(fields, rng, days_apart=16 * rarity, hours=(2, 20)),
            *_spells(fields, rng, days_apart=70 * rarity, hours=(20, 110)),
            *_still_running(fields, rng, share=0.04 if rarity == 1 else 0.004, at_least=int(rarity == 1)),
        ]
        for name in values.keys() & names:
            for column, rows in spells:
                values[name][rows, column] = np.nan
    first = int(fields.steps * fields.rng("network outage").uniform(0.8, 0.9))
    for series in values.values():
        series[first : first + round(NETWORK_OUTAGE_HOURS / fields.step_hours)] = np.nan


def add_faults(values: Mapping[str, Floats], fields: Fields) -> list[Fault]:
    """Freeze sensors, and add spikes and a logger's 999, where there is no outage and no other fault."""
    faults = []
    for name, series in values.items():
        rng, sound = fields.rng(f"faults of {name}"), np.isfinite(series)
        kinds = [
            ("frozen", name in FREEZING, 250, (18, 40)),
            ("spike", name in SPIKES, 120, (fields.step_hours, fields.step_hours)),
            ("sentinel", name in SENTINEL_IN, 120, (fields.step_hours, 1)),
        ]
        for kind, applies, days_apart, hours in kinds:
            for column, rows in _spells(fields, rng, days_apart, hours) if applies else ():
                if not sound[rows.start, column] or sound[rows, column].mean() < 0.8:
                    continue
                if kind == "frozen":
                    reading = series[rows.start, column]
                elif kind == "spike":
                    reading = round(series[rows.start, column] + rng.choice([-1, 1]) * SPIKES[name], 1)
                else:
                    reading = SENTINEL
                series[rows, column][sound[rows, column]] = reading
                sound[rows, column] = False
                faults.append(Fault(name, kind, column, rows))
    return faults


def _spells(
    fields: Fields, rng: np.random.Generator, days_apart: float, hours: tuple[float, float]
) -> Iterator[tuple[int, slice]]:
    """Spells that befall a station every `days_apart` days, log-uniform in length, up to a third of the record."""
    stations = len(fields.terrain.east)
    count = round(stations * fields.steps * fields.step_hours / 24 / days_apart)
    lengths = np.exp(rng.uniform(np.log(hours[0]), np.log(hours[1]), count)) / fields.step_hours
    for length in np.clip(lengths.round(), 1, max(fields.steps // 3, 1)).astype(int):
        first = int(rng.integers(fields.steps - length + 1))
        yield int(rng.integers(stations)), slice(first, first + length)


def _still_running(
    fields: Fields, rng: np.random.Generator, share: float, at_least: int
) -> Iterator[tuple[int, slice]]:
    stations = len(fields.terrain.east)
    count = max(int(share * stations + rng.uniform()), at_least)
    for column in rng.choice(stations, count, replace=False):
        length = min(round(rng.uniform(7, 45) / fields.step_hours), fields.steps // 4)
        yield int(column), slice(fields.steps - length, None)
