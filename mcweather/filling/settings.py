"""The settings of a fill. The defaults suit any network."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from mcweather.core.messages import chosen
from mcweather.core.result import COMPANIONS, FIELDS
from mcweather.core.times import coarseness
from mcweather.flags import METHODS
from mcweather.variables import Variable, variable_table

MOST_DAYS = 36_600


class FillSettings(BaseModel):
    """Passed to `mcweather.fill`, and read from a network's `fill` table in the config.

    Parameters
    ----------
    max_silence_hours : float
        A longer silence of the whole network is left missing, unless there is a background.
    max_gap_days : float
        A gap between two observations is filled whole, or not at all if it is longer than this.
    max_days_from_observation : float
        How far an outage that is still running is filled.
    max_days_before_observation : float
        How far back from a sensor's first observation is filled, unless the station list gives its start.
    history_days : int
        How much data around the period a fill learns from. By default 56 days, times the hours in a longer step.
    standard_errors : bool
        Off, no holdouts are run and the methods' standard errors are NaN.
    tile_stations : int
        Larger networks are filled in overlapping groups of at most this many stations.
    options : dict
        Each method's options, by its name.
    variables : tuple of Variable
        The user's own; one named like a built-in takes its place.

    Examples
    --------
    >>> FillSettings(options={"grals": {"preset": "paper_block", "rank": 12}}).history_days
    56
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_silence_hours: float = Field(default=3, ge=0)
    max_gap_days: float = Field(default=366, ge=0, le=MOST_DAYS)
    max_days_from_observation: float = Field(default=30, ge=0)
    max_days_before_observation: float = Field(default=7, ge=0, le=MOST_DAYS)
    history_days: int = Field(default=56, ge=0)
    standard_errors: bool = True
    tile_stations: int = Field(default=160, ge=10)
    options: dict[str, dict[str, Any]] = {}
    variables: tuple[Variable, ...] = ()

    @field_validator("variables")
    @classmethod
    def _fit_together(cls, variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
        known = variable_table(variables)
        for name in known:
            if taken := sorted({FIELDS[key].of(name) for key in COMPANIONS} & known.keys()):
                raise ValueError(f'"{taken[0]}" is part of the result for {name}. Give that variable another name.')
        return variables

    @field_validator("options")
    @classmethod
    def _name_methods(cls, options: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for method in options:
            chosen(method, METHODS, "there is no method")
        return options

    def at_step(self, step_minutes: float) -> FillSettings:
        """With the default history made long enough to hold as many instants as an hourly one."""
        if "history_days" in self.model_fields_set or step_minutes <= 60:
            return self
        return self.model_copy(update={"history_days": self.history_days * coarseness(step_minutes)})

    @property
    def known_variables(self) -> dict[str, Variable]:
        """Every known variable, by name."""
        return variable_table(self.variables)
