"""The load policy: what is given up, and when, as there is too much to do (docs/limits.md)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sqmon.stream.monitor import MOST_DEAR_STRETCH

# Audio is gathered, since a turn costs more for waking up cold than for its length. The wait
# for that and for the other streams' turns must leave a score visible within a second.
GATHER_SECONDS, BUSY_GATHER_SECONDS = 0.5, 0.2
LONGEST_TURN = 0.05  # then the other streams get theirs, whatever this one sends
LONGEST_PAUSE = 0.1  # of a turn, while windows are gathered to be scored together
SPARE_AFTER = 0.1  # seconds that a turn waits before a further thread takes it
REVIEW_SECONDS = 1.0
LATE, PUNCTUAL = 0.6, 0.2  # seconds that turns wait, on average
LARGEST_STRETCH = 30.0
FLOOD_STRETCH = 8.0  # for a stream whose audio is being dropped
LONGEST_LAG = 2.0  # under overload, audio is then dropped: a late score misleads
KEPT_LAG = 1.5  # of the newest audio, which is enough to show a mute
STUCK_SECONDS = 30.0  # of one turn, after which the daemon is unhealthy

STREAM_QUEUE_BYTES = 32 << 20
ALL_QUEUES_BYTES = 128 << 20
LEAST_QUEUE_BYTES = 512 << 10  # however many streams there are, or the newest audio is refused

MOST_DEFAULT_WORKERS = 16
MOST_THREADS = 4  # in a process; more would only wait for the GIL
# A process has its fill with so many streams, or with fewer that keep so much of a core busy.
STREAMS_PER_PROCESS, LEAST_STREAMS_PER_PROCESS, FILLED_CORE = 100, 20, 0.6
# What the first process pays for a stream of another's, as a share of what it pays for its own.
# That rises under overload, which makes scoring cheaper and receiving no cheaper.
RELAY_COST, CROWDED_RELAY_COST = 0.1, 0.3
CROWDED = 300  # streams for each process


class Load(NamedTuple):
    """How the workers of a process fare."""

    healthy: bool = True
    lag: float = 0.0
    busy: float = 0.0  # the share of their time
    stretch: float = 1.0
    cores: float = 0.0  # that they keep busy

    @property
    def overloaded(self) -> bool:
        """Whether some windows go unscored."""
        return self.stretch > 1


class LoadPolicy:
    """One stretch holds for all streams of a process, so the shortage is shared fairly.

    It follows how long turns wait, not how much audio does: one flooding sender makes only its
    own audio wait. The caller serialises `record` and `review`.
    """

    def __init__(self, workers: int) -> None:
        self.stretch = 1.0
        self.busy = self.cores_in_use = self.lag = 0.0
        self.gather_seconds = GATHER_SECONDS
        self.cores = workers  # that are this process's when all are busy
        self.most_threads = min(workers, MOST_THREADS)
        self._turns = 0
        self._waited = self._worked = self._lag = 0.0
        self._was_late = False

    @property
    def sampling(self) -> bool:
        """Whether only a share of each healthy stream is examined."""
        return self.stretch > MOST_DEAR_STRETCH

    @property
    def threads(self) -> int:
        """How many should work. Short turns on full cores only make threads pass the GIL around."""
        return min(self.cores, self.most_threads) if self.sampling else self.most_threads

    def stretch_for(self, *, flooding: bool) -> float:
        return max(self.stretch, FLOOD_STRETCH) if flooding else self.stretch

    def is_too_old(self, age: float) -> bool:
        return self.stretch > 1 and age > LONGEST_LAG

    def record(self, waited: float | None, worked: float, lag: float) -> None:
        """Note a turn: how long it waited, if it is new, how long it took, and its audio's age."""
        if waited is not None:
            self._turns += 1
            self._waited += waited
        self._worked += worked
        if lag > self._lag:
            self._lag = lag

    def review(self, seconds: float, waiting: float) -> None:
        """`seconds` have passed since the last review. The next turn has been `waiting` so long."""
        waited = self._waited / self._turns if self._turns else waiting
        cores_in_use = self.cores_in_use = self._worked / seconds
        self.busy, self.lag = min(cores_in_use / self.threads, 1.0), self._lag
        self._turns, self._waited, self._worked, self._lag = 0, 0.0, 0.0, 0.0
        before = self.stretch
        if waited > LATE and (self._was_late or before > 1):  # one burst is no overload
            self.stretch = min(before * (1 + min(waited, 2.0) / 2), LARGEST_STRETCH)
        elif waited < PUNCTUAL:
            self.stretch = max(before * min(self.busy + 0.1, 0.9), 1.0)
        self._was_late = waited > LATE
        busy = 0.0 if self.sampling else min(cores_in_use, 1.0)  # sampling is late anyway
        self.gather_seconds = 1 / ((1 - busy) / GATHER_SECONDS + busy / BUSY_GATHER_SECONDS)


def queue_limit(queued: int, streams: int) -> int:
    """Any stream may queue much while there is room; then each gets an equal share."""
    share = ALL_QUEUES_BYTES // streams if queued > ALL_QUEUES_BYTES else STREAM_QUEUE_BYTES
    return min(max(share, LEAST_QUEUE_BYTES), STREAM_QUEUE_BYTES)


def choose_process(streams: Sequence[int], *, may_start: bool, least_cores: float) -> int | None:
    """Given each process's live streams, return which takes a new one, or None for a further one.

    Another process costs memory, so it starts only when those that run have their fill.
    `least_cores` is what the least busy of them uses.
    """
    cost = CROWDED_RELAY_COST if sum(streams) > CROWDED * len(streams) else RELAY_COST
    loads = [streams[0] + cost * sum(streams[1:]), *streams[1:]]
    least = min(loads)
    fill = LEAST_STREAMS_PER_PROCESS if least_cores > FILLED_CORE else STREAMS_PER_PROCESS
    return None if may_start and least >= fill else loads.index(least)


def cores_each(workers: int, processes: int) -> int:
    return math.ceil(workers / processes)
