"""The interface between the filling and a method.

A method is a module of this package with a code in `flags.Method`. It holds
`Options(MethodOptions)`, `estimate(problem, options) -> Estimate` and, if it has any, `PRESETS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from mcweather.core.arrays import Floats, Ints, Mask, Times
from mcweather.core.messages import quote, way_out
from mcweather.core.sites import Sites
from mcweather.errors import ConfigError
from mcweather.flags import METHODS
from mcweather.variables import VARIABLES, Variable

# Floors for what a constant series makes zero. TINY suits double precision, and TINY_SINGLE single precision;
# TINY_VARIANCE is for squares, and SMALLEST only keeps a logarithm or a ratio finite.
TINY, TINY_SINGLE, TINY_VARIANCE, SMALLEST = 1e-9, 1e-6, 1e-12, 1e-30

Indices = tuple[Ints, ...]  # the instants and stations of some cells, as `np.nonzero` gives them


@dataclass(frozen=True)
class Problem:
    """One variable in one window. Every station has an observation in it; an instant may have none.

    Every matrix has the shape (instants, stations).
    """

    variable: Variable
    values: Floats  # trusted observations, NaN elsewhere
    wanted: Mask  # where an estimate is needed
    times: Times
    step_minutes: float
    sites: Sites
    covariates: Mapping[str, Floats] = field(default_factory=dict)  # the other variables, shaped like `values`
    variables: Mapping[str, Variable] = field(default_factory=lambda: VARIABLES)  # what the covariates are
    # The covariate to fill along. It is chosen on the real gaps, so that a fit with holdouts errs as the real one does.
    related: str | None = None
    # Model data by variable, shaped like `values`. It is never hidden, and may have holes.
    background: Mapping[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shape = len(self.times), len(self.sites)
        own = ("values", self.values), ("wanted", self.wanted)
        for name, matrix in (*own, *self.covariates.items(), *self.background.items()):
            if matrix.shape != shape:
                raise ValueError(f"{name} has the shape {matrix.shape}, but the times and sites make {shape}.")

    @cached_property
    def observed(self) -> Mask:
        return np.isfinite(self.values)

    @cached_property
    def reporting(self) -> Mask:
        """The instants that have any observation."""
        return np.asarray(self.observed.any(1))

    @property
    def steps_per_hour(self) -> float:
        """For time constants. At least 1: however long a step is, the next one is the nearest in time."""
        return max(60 / self.step_minutes, 1)

    @property
    def steps_per_day(self) -> int:
        return round(1440 / self.step_minutes)

    @property
    def days(self) -> Floats:
        """Each instant in days since the first one's midnight."""
        return (self.times - self.times[0].astype("M8[D]")) / np.timedelta64(1, "D")

    def part(self, rows: Mask | slice = slice(None), columns: Ints | Mask | slice = slice(None)) -> Problem:
        """The same problem on fewer instants or stations."""
        return replace(
            self,
            values=self.values[rows][:, columns],
            wanted=self.wanted[rows][:, columns],
            times=self.times[rows],
            sites=self.sites[columns],
            covariates={name: other[rows][:, columns] for name, other in self.covariates.items()},
            background={name: model[rows][:, columns] for name, model in self.background.items()},
        )


@dataclass(frozen=True)
class Estimate:
    """Shaped like the problem and read where it is `wanted`; NaN where the method has no evidence."""

    values: Floats
    # The method's own idea of its error, if it has one. The filling calibrates it on holdouts.
    standard_error: Floats | None = None


class MethodOptions(BaseModel):
    """A method's hyperparameters."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # Whether the problem should hold the weeks of history around the window.
    learns_from_history: ClassVar[bool] = False
    # Whether its gaps may be served by better evidence: the station's other instruments, or the autoencoder.
    allows_fallback: ClassVar[bool] = False
    # Whether its estimates inside long outages are improved from years of the record.
    learns_from_years: ClassVar[bool] = False


Estimator = Callable[[Problem], Estimate]


def load_method(name: str, chosen: Mapping[str, Any] | None = None) -> tuple[Estimator, MethodOptions]:
    """The method called `name` with its options: the defaults, then `chosen["preset"]`, then the rest of `chosen`."""
    if name not in METHODS:
        raise ConfigError(f"There is no method {quote(name)}. {way_out(name, METHODS)}")
    module = import_module(f"mcweather.methods.{name}")
    given = dict(chosen or {})
    presets: dict[str, dict[str, Any]] = {"default": {}} | getattr(module, "PRESETS", {})
    preset = given.pop("preset", "default")
    if preset not in presets:
        raise ConfigError(f'{name} has no preset "{preset}". Choose from {", ".join(presets)}.')
    try:
        options = module.Options(**(presets[preset] | given))
    except ValidationError as error:
        fault = error.errors()[0]
        known = ", ".join(module.Options.model_fields) or "none"
        raise ConfigError(f'Option "{fault["loc"][0]}" of {name}: {fault["msg"]}. Its options: {known}.') from None
    return lambda problem: module.estimate(problem, options), options
