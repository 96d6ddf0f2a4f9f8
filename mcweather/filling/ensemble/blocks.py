"""Cut a series into blocks that the calendar fixes, so that a draw does not depend on the period that was asked for."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from mcweather.core.times import DAY
from mcweather.filling.ensemble.tracks import Track

# A block holds about this many steps, in whole days; and no fewer days than this, or than that at the finest steps.
BLOCK_STEPS, LEAST_DAYS, LEAST_FINE_DAYS, FINE_STEP = 672, 7, 3, timedelta(minutes=5)

# Each variable's tracks, in order, that hold what there is from one step's number up to another's.
TrackReader = Callable[[int, int], dict[str, list[Track]]]


def block_days(step: timedelta) -> int:
    return max(BLOCK_STEPS * step // DAY, LEAST_FINE_DAYS if step < FINE_STEP else LEAST_DAYS)


def blocks(read: TrackReader, first: int, stop: int, step: timedelta) -> Iterator[tuple[range, dict[str, Track]]]:
    """The steps of each block that holds any from `first` up to `stop`, and tracks that add a block on either side.

    No step is read twice, and three blocks are held at a time.
    """
    length = block_days(step) * (DAY // step)
    start = first - (first - 1) % length
    held = [read(start - length, start), read(start, start + length)]
    for low in range(start, stop, length):
        held.append(read(low + length, low + 2 * length))
        names = dict.fromkeys(name for one in held for name in one)
        parts = {name: [track for one in held for track in one.get(name, [])] for name in names}
        yield (
            range(low, low + length),
            {name: Track.joined(parts[name], low - length, low + 2 * length) for name in names},
        )
        del held[0]
