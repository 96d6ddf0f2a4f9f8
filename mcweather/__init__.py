"""Fill the gaps in a weather station network's observations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcweather.core.faults import sensor_faults
    from mcweather.filling.api import fill
    from mcweather.filling.settings import FillSettings
    from mcweather.methods.autoencoder.table import impute_table
    from mcweather.outputs.summary import summarise
    from mcweather.report import plot
    from mcweather.sources.gather import read_files
    from mcweather.sources.settings import Declarations
    from mcweather.variables import Variable

__version__ = "0.1.0"
__all__ = [
    "Declarations",
    "FillSettings",
    "Variable",
    "fill",
    "impute_table",
    "plot",
    "read_files",
    "sensor_faults",
    "summarise",
]

# Loaded on first use, so that `--help` and DAG parsing skip the numerical stack.
_HOMES = {
    "Declarations": "mcweather.sources.settings",
    "FillSettings": "mcweather.filling.settings",
    "Variable": "mcweather.variables",
    "fill": "mcweather.filling.api",
    "impute_table": "mcweather.methods.autoencoder.table",
    "read_files": "mcweather.sources.gather",
    "sensor_faults": "mcweather.core.faults",
    "summarise": "mcweather.outputs.summary",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("mcweather.report.plot")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'mcweather' has no attribute {name!r}")
