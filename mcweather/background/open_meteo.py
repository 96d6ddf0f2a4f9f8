"""Model data from Open-Meteo, kept in a folder of NetCDF files so that nothing final is asked for twice."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.background.settings import BackgroundSettings
from mcweather.core.atomic import replacing
from mcweather.core.observations import Observations
from mcweather.core.result import GRID
from mcweather.core.stations import POSITION
from mcweather.core.times import DAY, floor, now, utc
from mcweather.errors import SourceError

VARIABLES = {
    "temperature_2m": "air_temperature",
    "dew_point_2m": "dew_point_temperature",
    "relative_humidity_2m": "relative_humidity",
    "surface_pressure": "air_pressure",
    "wind_speed_10m": "wind_speed",
    "wind_direction_10m": "wind_from_direction",
    "wind_gusts_10m": "wind_speed_of_gust",
    "precipitation": "precipitation_amount",
    "shortwave_radiation": "global_radiation",
}
# A location costs one call for up to ten variables and this many days.
BLOCK, LOCATIONS = timedelta(days=14), 100
# The free service's calls in so many seconds. The minute is waited for; after the others, a later run goes on.
MINUTE_LIMIT, LONGER_LIMITS = 600, {3600: 5000, 86_400: 10_000, 31 * 86_400: 300_000}
# A block is final once it was fetched this long after its end, as ERA5 is five days late. Until then it is renewed.
FINAL_AFTER, FRESH_FOR = timedelta(days=7), timedelta(hours=6)
TIMEOUT_SECONDS, MOST_BYTES = 60, 50_000_000


@dataclass
class OpenMeteo:
    settings: BackgroundSettings
    folder: Path
    # Why it stopped asking, if it did.
    trouble: str | None = field(default=None, init=False)

    def files(self, network: Observations) -> list[Path]:
        """Those that cover the network's time, as far as they could be had. The newest are asked for first."""
        table = network.stations.latest(network.times[-1]).reindex(network.ids)[list(POSITION)]
        table, found = table.dropna(subset=["lat", "lon"]), []
        for start in _blocks(*(utc(moment) for moment in network.times[[0, -1]].astype("M8[s]").tolist())):
            for first in range(0, len(table), LOCATIONS):
                places = table[first : first + LOCATIONS]
                what = self.settings.model_dump_json(include={"url", "model", "cell_selection"}) + places.to_csv()
                path = self.folder / f"{start:%Y-%m-%d}-{hashlib.sha256(what.encode()).hexdigest()[:16]}.nc"
                if not self.trouble and _is_due(path, start + BLOCK):
                    self._renew(path, places, start.date())
                found += [path] if path.exists() else []
        return found

    def _renew(self, path: Path, places: pd.DataFrame, start: date) -> None:
        try:
            data = _dataset(self._ask(places, start), places.index)
        except SourceError as error:
            self.trouble = str(error)
            return
        with replacing(path) as staged:
            data.to_netcdf(staged, engine="netcdf4")

    def _ask(self, places: pd.DataFrame, start: date) -> Any:
        settings = self.settings
        query = {
            "latitude": ",".join(f"{value:.5f}" for value in places["lat"]),
            "longitude": ",".join(f"{value:.5f}" for value in (places["lon"] + 180) % 360 - 180),
            "elevation": ",".join(f"{value:.0f}" for value in places["altitude"]),
            "start_date": start,
            "end_date": min(start + BLOCK - DAY, now().date()),
            "hourly": ",".join(VARIABLES),
            "models": settings.model,
            "cell_selection": settings.cell_selection,
            "wind_speed_unit": "ms",
            "timeformat": "unixtime",
        }
        if settings.api_key_env:
            if not (key := os.environ.get(settings.api_key_env, "").strip()):
                raise SourceError(f"the environment variable {settings.api_key_env} is not set")
            query["apikey"] = key
        elif settings.limited:
            self._spend(len(places))
        # No message quotes the request or the reply: either may hold the key.
        try:
            with urlopen(f"{settings.url}?{urlencode(query, safe=',')}", timeout=TIMEOUT_SECONDS) as reply:
                return json.loads(reply.read(MOST_BYTES))
        except HTTPError as error:
            error.close()
            causes = {400: ": check model and url", 429: ": too many requests"}
            raise SourceError(f"{settings.url} answered {error.code}{causes.get(error.code, '')}") from None
        except OSError, HTTPException:
            raise SourceError(f"{settings.url} does not answer") from None
        except ValueError:
            raise SourceError(f"the reply from {settings.url} is cut off or not JSON") from None

    def _spend(self, calls: int) -> None:
        """Count them in a file, since each period and each task is a client of its own."""
        path, moment = self.folder / "calls.json", time.time()
        spent = json.loads(path.read_bytes()) if path.exists() else []
        spent = [(when, count) for when, count in spent if when > moment - max(LONGER_LIMITS)]

        def within(seconds: float) -> int:
            return calls + sum(count for when, count in spent if when > moment - seconds)

        if any(within(seconds) > most for seconds, most in LONGER_LIMITS.items()):
            raise SourceError("the free service's allowance is used up for now")
        if within(60) > MINUTE_LIMIT:
            time.sleep(min(spent[-1][0] + 60 - moment, 60))
        with replacing(path) as staged:
            staged.write_text(json.dumps([*spent, (time.time(), calls)]), "utf-8")


def _blocks(start: datetime, end: datetime) -> Iterator[datetime]:
    block = floor(min(end, now()), BLOCK)
    while block + BLOCK > start:
        yield block
        block -= BLOCK


def _is_due(path: Path, end: datetime) -> bool:
    if not path.exists():
        return True
    fetched = pd.Timestamp(path.stat().st_mtime, unit="s")
    return bool(fetched < end + FINAL_AFTER and fetched < now() - FRESH_FOR)


def _dataset(reply: Any, ids: pd.Index) -> xr.Dataset:
    """The reply has an object for each location, in the order asked, or only that object."""
    cells = reply if isinstance(reply, list) else [reply]
    try:
        arrays = {
            ours: (GRID, np.array([cell["hourly"][theirs] for cell in cells], np.float32).T, {"units": units})
            for theirs, ours in VARIABLES.items()
            if (units := cells[0]["hourly_units"].get(theirs, "undefined")) != "undefined"
        }
        times = np.array(cells[0]["hourly"]["time"], np.int64).astype("M8[s]")
        return xr.Dataset(arrays, {"time": times, "station": ids.to_numpy(str)})
    except LookupError, TypeError, ValueError, AttributeError:
        raise SourceError("the reply is not Open-Meteo's hourly data for the locations asked for") from None
