"""The settings of a fill. The defaults suit any network."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from mcweather.variables import Variable, variable_table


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

    @field_validator("variables")
    @classmethod
    def _fit_together(cls, variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
        variable_table(variables)
        return variables

    @property
    def table(self) -> dict[str, Variable]:
        """Every known variable, by name."""
        return variable_table(self.variables)
