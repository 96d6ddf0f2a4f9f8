"""The autoencoder's options."""

from typing import ClassVar

from pydantic import Field

from mcweather.methods.base import MethodOptions


class Options(MethodOptions):
    """The published form reads only `steps`, `batch`, `learning_rate` and `seed`."""

    learns_from_history: ClassVar[bool] = True

    published: bool = False
    steps: int = Field(default=800, ge=1)
    batch: int = Field(default=64, ge=1)
    learning_rate: float = Field(default=0.006, gt=0, allow_inf_nan=False)
    width: int = Field(default=96, ge=1)
    members: int = Field(default=4, ge=1)
    # The share of its inputs that a row loses in training.
    hidden_share: float = Field(default=0.25, ge=0, le=0.5)
    weight_decay: float = Field(default=0.01, ge=0, allow_inf_nan=False)
    seed: int = Field(default=0, ge=0)


# The paper gives the rate, and neither the batch nor when to stop.
PRESETS = {"paper": {"published": True, "learning_rate": 0.01, "steps": 4000, "batch": 32}}
