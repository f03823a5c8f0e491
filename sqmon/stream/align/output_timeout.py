"""How long the lead waits for the output. This is the only use of the clock in pairing."""

from collections import deque
from dataclasses import dataclass

from sqmon.dsp.cells import cells_in

SILENT_SECONDS = 5.0  # with no message, after which a sender counts as gone
SKEW_SECONDS = 2.5  # by which one role may arrive after another
LONGEST_WAIT = 8.0  # for an output that arrives, but ever later
LONGEST_BACKLOG = cells_in(70)  # of one role ahead of another; a 1 MiB message holds up to 65 s


@dataclass(slots=True)
class Deadline:
    """The lead's cells before `cell` can wait no longer. `silent`: no output is arriving."""

    cell: int
    silent: bool
    now: float


class OutputTimeout:
    def __init__(self, now: float) -> None:
        self._since = self._lead_heard = now
        self._arrivals: deque[tuple[float, int]] = deque()
        self._overdue = self._overflow = 0

    def note_lead(self, now: float, start: int, stop: int, output_heard: float) -> None:
        """Record that the lead's cells from `start` to `stop` have come."""
        if now - self._lead_heard > SKEW_SECONDS > self._lead_heard - output_heard:
            # Both had stopped, so the output is not late yet.
            self._since = now
            self._arrivals.clear()
        self._lead_heard = now
        self._overflow = start - LONGEST_BACKLOG
        if self._arrivals and now - self._arrivals[-1][0] < 0.1:
            now = self._arrivals.pop()[0]
        self._arrivals.append((now, stop))

    def deadline(self, now: float, output_heard: float, reach: float, *, ended: bool) -> Deadline:
        """`reach` is the greatest delay in seconds. `ended` says that the lead has ended."""
        heard = output_heard if output_heard > self._since else self._since
        silent = now - heard >= SILENT_SECONDS
        # If the lead fell silent too, the stream has stalled, and that is not the output's fault.
        if ended or not silent or self._lead_heard - heard > SKEW_SECONDS:
            limit = now - (SKEW_SECONDS if silent else LONGEST_WAIT) - reach
            while self._arrivals and (self._arrivals[0][0] <= limit or (silent and ended)):
                self._overdue = self._arrivals.popleft()[1]
        if self._overflow > self._overdue:
            return Deadline(self._overflow, True, now)
        return Deadline(self._overdue, silent, now)
