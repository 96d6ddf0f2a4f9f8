"""What a source is, and the two tables that it hands over.

Readings, a row per value, in each variable's own units. They are stored as they are, and gridded when they are used:
    time      UTC without a zone, marking the end of the interval
    station   text
    variable  a name from the variable table
    value     float; a category's position; NaN is never a withdrawal
    qc        optional: bits of `flags.GIVEN`
    flag      optional: the provider's own quality flag, as text
    level     optional: how far the provider has checked the value; from 1; a lower level never replaces a higher
    retracted optional: true withdraws the stored value
    form, interval_seconds  optional: as in `core.readings`

Stations, a row per site period: `station`, `lat`, `lon`, `altitude` (NaN if unknown), `start`, `end` (NaT if open; the
period is start <= time < end), and any further columns.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from mcweather.variables import Variable

if TYPE_CHECKING:
    import pandas as pd

UNCHECKED = 1  # the lowest level


@dataclass(frozen=True)
class Request:
    """What a run asks of a source. Times are UTC without a zone."""

    since: datetime  # sources that can be asked for a period re-read from here; files are read whole
    until: datetime
    step: timedelta
    variables: Mapping[str, Variable]
    # The fingerprint last stored under each delivery's name.
    seen: Mapping[str, str] = field(default_factory=dict)
    # Where each delivery that has been failing must be read from, if earlier than `since`.
    behind: Mapping[str, datetime] = field(default_factory=dict)
    # The `file_state` last stored under each delivery's name.
    file_states: Mapping[str, str] = field(default_factory=dict)
    # The ids of the station list.
    stations: Collection[str] = ()
    # Gives the station and variable of each sensor that has readings stored.
    sensors: Callable[[], Collection[tuple[str, str]]] = set
    # When stations have returned from an outage: where each one's began. Others need not be read.
    returned: Mapping[str, datetime] = field(default_factory=dict)
    # The names whose last delivery is stored in full and still counts, so that the next may continue it.
    continuable: Collection[str] = ()


@dataclass(frozen=True)
class Delivery:
    """What is stored whole or not at all: a file, a query's result, one station of a feed."""

    name: str
    # Yields tables of observations of bounded size. Raises InputError or SourceError.
    read: Callable[[], Iterable[pd.DataFrame]]
    # Of the content, if it is known before reading. Neither it nor a copy is read again.
    fingerprint: str | None = None
    # Remarks for the run's summary, added while reading.
    notes: list[str] = field(default_factory=list)
    # Cheap to get, and changes whenever the content may have: a file's size and time.
    file_state: str | None = None
    # Whether it holds only the last rows of a file that has grown, and is otherwise as it was stored.
    continues: bool = False
    # Whether its retractions are mere blanks, which withdraw only what this source has delivered.
    retracts_own: bool = False


class Source:
    """Subclass this to pull from a system of your own."""

    credit: str = ""

    def stations(self) -> pd.DataFrame | None:
        """The station table, if the source knows it."""
        return None

    def deliveries(self, request: Request) -> Iterator[Delivery]:
        """Whatever may be new, oldest first."""
        raise NotImplementedError
