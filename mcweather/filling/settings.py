"""The settings of a fill. The defaults suit any network."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from mcweather.variables import VARIABLES, Variable


class FillSettings(BaseModel):
    """Passed to `mcweather.fill`, and read from a network's `fill` table in the config."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_silence_hours: float = Field(default=3, ge=0)
    max_days_from_observation: float = Field(default=30, ge=0)
    history_days: int = Field(default=56, ge=0)
    # Off, no holdouts are run and every standard error is NaN.
    standard_errors: bool = True
    # Larger networks are filled in overlapping groups of at most this many stations.
    tile_stations: int = Field(default=160, ge=10)
    # By method: {"grals": {"preset": "paper_block", "rank": 12}}.
    options: dict[str, dict[str, Any]] = {}
    # The user's own variables; one named like a built-in takes its place.
    variables: tuple[Variable, ...] = ()

    @property
    def table(self) -> dict[str, Variable]:
        """Every known variable, by name."""
        return VARIABLES | {variable.name: variable for variable in self.variables}
