"""The report: one HTML file that needs no server and no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from mcweather import __version__
from mcweather.core.atomic import replacing
from mcweather.evaluation.scores import GAP_CLASSES, NORMAL_90
from mcweather.filling.settings import FillSettings
from mcweather.flags import SUSPECT, WHY_MISSING, Check, Method, words
from mcweather.report import appearance, findings, payload
from mcweather.report.station_map import station_map
from mcweather.variables import Variable

TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters |= {
    "percent": findings.percent,
    "duration": findings.duration,
    "title_of": appearance.title_of,
    "instruments": findings.instruments_named,
    "thousands": "{:,}".format,
}


def write_report(
    path: str | Path,
    result: xr.Dataset,
    *,
    title: str = "Weather station network",
    settings: FillSettings | None = None,
    scores: pd.DataFrame | None = None,
    alarms: Sequence[str] = (),
    notes: Sequence[str] = (),
    provenance: Mapping[str, object] | None = None,
    credit: str = "",
    nightly: bool = False,
) -> None:
    """Write the report of `result`, as `mcweather.fill` returns it, replacing `path` atomically.

    `scores` are holdout scores with a column `night`. Any of `alarms` turns the verdict red; `notes` do not.
    If `nightly`, the verdict and the counts are those of the last 24 hours, and otherwise of the whole result.
    """
    has_values = result.sizes.get("time") and result.sizes.get("station")
    variables = appearance.variables_of(result, settings) if has_values else {}
    judged = findings.last_day(result) if nightly and variables else result
    tallies = [findings.tally(judged, variable) for variable in variables.values()]
    page = TEMPLATES.get_template("page.html").render(
        title=title,
        nightly=nightly,
        verdict=findings.judge(tallies, alarms, nightly),
        tallies=tallies,
        alarms=alarms,
        notes=notes,
        provenance=provenance or {},
        credit=credit,
        version=__version__,
        colours=appearance.COLOURS,
        ink=appearance.INK,
        variables=variables,
        **(_contents(result, variables, settings, scores) if variables else {}),
    )
    with replacing(Path(path)) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _contents(
    result: xr.Dataset, variables: Mapping[str, Variable], settings: FillSettings | None, scores: pd.DataFrame | None
) -> dict[str, Any]:
    times = result.indexes["time"]
    step = times[1] - times[0] if len(times) > 1 else pd.Timedelta(minutes=result.attrs.get("step_minutes", 10))
    stations = appearance.station_labels(result)
    stride = payload.stride_for(len(times), len(stations) * len(variables))
    visits = findings.find_visits(result, variables, step / pd.Timedelta(hours=1))
    data = {
        "start": times[0].timestamp() * 1000,
        "step": step.total_seconds() * 1000,
        "steps": len(times),
        "stride": stride,
        "stations": stations,
        "toVisit": sorted({visit.column for visit in visits if visit.current}),
        "map": payload.pack_map(station_map(result, settings)),
        "variables": [payload.pack_variable(result, variable, stride) for variable in variables.values()],
        "scores": payload.pack_scores(scores, variables),
        "states": appearance.STATES,
        "colours": list(appearance.COLOURS.values()),
        "ink": appearance.INK,
        "reasons": {0: ""} | {int(reason): why for reason, why in WHY_MISSING.items()},
        "methods": {code: word.replace("_", " ") for code, word in words(Method).items()},
        "checks": {bit: word.replace("_", " ") for bit, word in words(Check).items()},
        "suspect": SUSPECT,
        "gapClasses": GAP_CLASSES,
        "normal90": NORMAL_90,
    }
    return {
        "data": data,
        "start": times[0],
        "end": times[-1],
        "step_hours": step / pd.Timedelta(hours=1),
        "visits": visits,
        "plotly": get_plotlyjs(),
    }
