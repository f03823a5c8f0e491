"""The snapshot that the daemon writes, and that scrapes and the page read."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sqmon.config import Config, Group, Shard
from sqmon.export.calls.log import CallLog
from sqmon.export.http.page.history import History
from sqmon.export.prometheus.groups import GroupTotals, LabelSet
from sqmon.export.prometheus.text import label_text
from sqmon.stream.events import (
    SKIP_REASONS,
    BlockRejected,
    CallEnded,
    Event,
    WindowScored,
    WindowSkipped,
)
from sqmon.stream.status import State, Status, WindowAudio

REJECT_REASONS = (
    *("topic", "name", "header", "version", "role", "format", "rate", "length"),
    *("metadata", "samples", "position", "size", "multipart", "streams", "overload"),
    *("flood", "handshake", "unauthorized", "connections", "rtp"),
)
STALE_SECONDS = 15.0  # while the workers run, they report every stream far more often
_TOTALS = (
    *("labels", "scored_at", "transport", "rtp", "delay_steps"),
    *("speech_seconds", "dropout_seconds", "concealed_seconds"),
)
_OUTCOME = ("state", "verdict", "causes", "verdict_since")


@dataclass(frozen=True, slots=True)
class Vitals:
    """The daemon as a whole."""

    ready: bool = False
    healthy: bool = True
    sources: Mapping[str, bool] = field(default_factory=dict)
    lag_seconds: float = 0.0
    load_ratio: float = 0.0
    step_stretch: float = 1.0
    config_ok: bool = True
    endpoints: tuple[str, ...] = ()
    processes: tuple[int, ...] = ()  # the ids of those that score beside this one
    log_lines_dropped: int = 0
    export_errors: int = 0
    process_restarts: int = 0
    stream_limit: int = 0


@dataclass(slots=True)
class Entry:
    """One stream. `status` is replaced whole, so it may be read without the store's lock."""

    name: str
    group: Group
    status: Status
    label_set: LabelSet
    name_text: str  # as a label in a scrape
    history: History = field(default_factory=History)
    stale_at: float = math.inf
    mode: str | None = None  # of PESQ, which a status does not always have


class StatusStore:
    """A subscriber, safe from any thread. Hold `lock` to read histories, groups and counters."""

    def __init__(self, stale_seconds: float = STALE_SECONDS) -> None:
        self.vitals: Callable[[], Vitals] = Vitals
        self.window_audio: Callable[[str], WindowAudio | None] = lambda stream: None
        self.calls: CallLog | None = None
        self.lock = threading.Lock()
        self.shard = Shard()
        self.groups: dict[str, GroupTotals] = {}
        self.scored: Counter[str] = Counter()
        self.skipped = Counter(dict.fromkeys(SKIP_REASONS, 0))
        self.rejected = Counter(dict.fromkeys(REJECT_REASONS, 0))
        self._stale_seconds = stale_seconds
        self._config: Config | None = None
        self._entries: dict[str, Entry] = {}

    def configure(self, config: Config) -> None:
        """Start the series of the config's groups at 0, and drop those of any other group."""
        with self.lock:
            self._config, self.shard, now = config, config.shard, time.monotonic()
            before, self.groups = self.groups, {}
            for group in config.groups:
                totals = before.get(group.name)
                totals = totals if totals and totals.fits(group) else GroupTotals(group)
                totals.label_set({}, now).declare(group.settings.measures, group.settings.pesq_mode)
                self.groups[group.name] = totals
                self.scored.update(dict.fromkeys(group.settings.measures, 0))
            for entry in self._entries.values():
                entry.group = config.group_for(entry.name)
                entry.label_set = self.groups[entry.group.name].label_set(entry.status.labels, now)

    def observe(
        self, stream: str, group: Group, status: Status, events: Sequence[Event], audio: object
    ) -> None:
        """Set a stream's status, and count its windows, rejections and calls."""
        with self.lock:
            now = time.monotonic()
            totals = self.groups.get(group.name) or self._totals_of_unknown(stream, group)
            label_set = totals.label_set(status.labels, now)
            if (entry := self._entries.get(stream)) is None:
                entry = Entry(stream, group, status, label_set, label_text({"stream": stream}))
                self._entries[stream] = entry
            mode = status.pesq_mode or entry.mode
            if (label_set, mode) != (entry.label_set, entry.mode):
                label_set.declare(group.settings.measures, mode)
            entry.group, entry.status, entry.label_set, entry.mode = group, status, label_set, mode
            entry.stale_at = now + self._stale_seconds
            entry.history.record(status, events)
            for event in events:
                if isinstance(event, WindowScored):
                    label_set.add_window(event, entry.mode)
                    for key in event.scores:
                        self.scored[key] += 1
                elif isinstance(event, WindowSkipped):
                    self.skipped[event.reason] += 1
                elif isinstance(event, BlockRejected):
                    self.rejected[event.reason] += 1
                elif isinstance(event, CallEnded):  # the status may be of the next call by now
                    totals.label_set(event.labels, now).add_call(event)

    def forget(self, stream: str) -> None:
        with self.lock:
            self._entries.pop(stream, None)

    def count_rejected(self, reason: str) -> None:
        with self.lock:
            self.rejected[reason] += 1

    def entries(self) -> list[Entry]:
        with self.lock:
            now = time.monotonic()
            return [_as_of(now, entry) for entry in self._entries.values()]

    def entry(self, stream: str) -> Entry | None:
        with self.lock:
            entry = self._entries.get(stream)
            return entry and _as_of(time.monotonic(), entry)

    def _totals_of_unknown(self, stream: str, group: Group) -> GroupTotals:
        if self._config:  # a worker has not yet heard of a reload, or has heard of it first
            return self.groups[self._config.group_for(stream).name]
        return self.groups.setdefault(group.name, GroupTotals(group))


def _as_of(now: float, entry: Entry) -> Entry:
    """If the workers have stopped, a stream's last good scores must not stand for its present."""
    if now > entry.stale_at:
        old, entry.stale_at = entry.status, math.inf
        kept = (*_TOTALS, *_OUTCOME) if old.state is State.ENDED else _TOTALS
        entry.status = Status(State.STALLED)._replace(**{name: getattr(old, name) for name in kept})
    return entry
