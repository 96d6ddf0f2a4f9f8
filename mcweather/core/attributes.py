"""The CF attributes of a result's fields."""

from typing import Any

import numpy as np

from mcweather.core.result import Field
from mcweather.flags import Check, words
from mcweather.variables import Variable

_TEMPERATURE_UNITS = {"degC", "degree_Celsius", "celsius", "K", "kelvin", "degF"}


def field_attributes(field: Field, variable: Variable) -> dict[str, Any]:
    named = {"long_name": field.long_name, "standard_name": field.standard_name}
    if field.key == "value":
        named = {"long_name": variable.long_name or variable.name, "standard_name": variable.standard_name or ""}
    elif field.key == "standard_error" and variable.standard_name and not variable.categories:
        named["standard_name"] = f"{variable.standard_name} standard_error"
    found: dict[str, Any] = {key: text for key, text in named.items() if text}
    if field.codes:
        legend = words(field.codes)
        key = "flag_masks" if field.codes is Check else "flag_values"
        return found | {key: np.array(list(legend), field.dtype), "flag_meanings": " ".join(legend.values())}
    if field.key != "run" and variable.units in _TEMPERATURE_UNITS:
        found["units_metadata"] = "temperature: " + ("difference" if field.key == "standard_error" else "on_scale")
    return found | {"units": "1" if field.key == "run" else variable.units}
