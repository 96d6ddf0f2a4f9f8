"""How long work tells of its progress."""

import time
from collections.abc import Callable
from dataclasses import dataclass

# Told what is being done, and what share of the whole is done.
Progress = Callable[[str, float], None]
# A pace is not judged from less.
LEAST_SECONDS = 5


def quiet(label: str, share: float) -> None:
    """The progress that nobody watches."""


def within(progress: Progress | None, start: float = 0, end: float = 1, label: str = "") -> Progress:
    """For a part of the work, which runs from the share `start` to `end`, and may have a `label` of its own."""
    return lambda own, share: (progress or quiet)(label or own, start + share * (end - start))


@dataclass
class Pace:
    """Tells the time left, from the pace since a `share` of the work was done at the time `since`.

    By default that is the first share above nothing, which leaves out the reading, and what an earlier try has done.
    """

    share: float = 0
    since: float | None = None

    def time_left(self, share: float) -> str:
        """Empty while it is too early to tell."""
        if self.since is None:
            self.share, self.since = share, time.time() if share else None
            return ""
        if (spent := time.time() - self.since) < LEAST_SECONDS or not self.share < share < 1:
            return ""
        seconds = spent * (1 - share) / (share - self.share)
        hours, minutes = divmod(round(seconds / 60), 60)
        left = f"{hours} h {minutes} min" if hours else f"{minutes} min" if seconds > 90 else f"{seconds:.0f} s"
        return f"about {left} left"

    def line(self, label: str, share: float) -> str:
        """For a log."""
        return f"{label} ({share:.0%}, {left})" if (left := self.time_left(share)) else label
