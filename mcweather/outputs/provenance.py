"""What an output says about itself: whose data it is, where the stations stood, and which runs made it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import pandas as pd

from mcweather import __version__
from mcweather.core.observations import Observations
from mcweather.core.result import FILE_FORMAT
from mcweather.core.stations import Stations
from mcweather.variables import VARIABLES, Variable

RUN_COLUMNS = ["id", "started", "version", "settings"]
ISO = "%Y-%m-%dT%H:%M:%SZ"


@dataclass(frozen=True)
class Provenance:
    """Everything is optional."""

    network: str = ""
    title: str = ""
    institution: str = ""
    credit: str = ""
    license: str = ""
    variables: Mapping[str, Variable] = field(default_factory=lambda: VARIABLES)
    stations: Stations = field(default_factory=Stations)
    # A table of `RUN_COLUMNS`, or a function that gives it for a list of ids.
    runs: pd.DataFrame | Callable[[list[int]], pd.DataFrame] | None = None

    @classmethod
    def of(cls, observations: Observations) -> Provenance:
        """Of a fill that no service made."""
        credit = observations.credit
        return cls(
            institution=credit.get("institution", ""),
            credit=" ".join(dict.fromkeys(filter(None, map(credit.get, ("credit", "acknowledgement"))))),
            license=credit.get("license", ""),
            variables={name: one.variable for name, one in observations.series.items()},
            stations=observations.stations,
        )

    def variable(self, name: str) -> Variable:
        return self.variables.get(name) or Variable(name=name)

    def named_runs(self, ids: Collection[int]) -> pd.DataFrame:
        """The runs with these ids, in order."""
        if self.runs is None or not ids:
            return pd.DataFrame(columns=RUN_COLUMNS)
        runs = self.runs(sorted(ids)) if callable(self.runs) else self.runs
        return runs.loc[runs["id"].isin(ids), RUN_COLUMNS].sort_values("id")

    def attributes(self) -> dict[str, str | int]:
        """The ACDD attributes that every format carries."""
        now = f"{pd.Timestamp.now('UTC'):{ISO}}"
        optional = {"project": self.network, "acknowledgement": self.credit, "license": self.license}
        return {
            "title": self.title or f"Gap-filled weather station observations: {self.network}".rstrip(": "),
            "institution": self.institution or "not stated",
            **{key: text for key, text in optional.items() if text},
            "processing_level": "Changed from the provider's data: checked, and gaps filled with flagged estimates",
            "source": f"surface observations, with gaps filled by mcweather {__version__}",
            "history": f"{now} written by mcweather {__version__}",
            "date_created": now,
            "mcweather_format": FILE_FORMAT,
        }
