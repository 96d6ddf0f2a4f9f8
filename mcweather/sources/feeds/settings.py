"""The settings of a national feed."""

from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

FeedName = Literal["rmi", "meteoswiss", "dwd", "knmi", "geosphere"]
FEED_NAMES: tuple[str, ...] = get_args(FeedName)


class Area(BaseModel):
    """A box, in degrees north and east."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    south: float = Field(ge=-90, le=90)
    north: float = Field(ge=-90, le=90)
    west: float = Field(ge=-180, le=180)
    east: float = Field(ge=-180, le=180)

    @model_validator(mode="after")
    def _is_a_box(self) -> Self:
        if self.south >= self.north or self.west >= self.east:
            raise ValueError("south must be less than north, and west less than east")
        return self


class FeedSettings(BaseModel):
    """Every station of the publisher, unless `stations` or `area` chooses some: then those that either names."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Literal["feed"] = "feed"
    name: str | None = None
    provider: FeedName
    stations: tuple[str, ...] = ()
    area: Area | None = None
    # The environment variable that holds the key, for a publisher that asks for one.
    key_env: str = "KNMI_API_KEY"
