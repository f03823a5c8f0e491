"""What each group has counted, apart for each combination of its sender labels.

The caller serialises access.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqmon.config import Group
from sqmon.export.prometheus.histograms import Histogram, Totals, spans_of
from sqmon.export.prometheus.text import label_text
from sqmon.measures.registry import SCORES
from sqmon.stream.events import CallEnded, WindowScored
from sqmon.stream.status import Verdict

MOST_VALUES = 50  # of one label
MOST_COMBINATIONS = 200
OTHER = "other"
UNUSED_SECONDS = 3600.0  # then a retired version makes room for a new one
LOW_SCORE = "low_score"  # the cause of a bad call that has no fault and no impairment
_SWEEP_SECONDS = 60.0
_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - {ord("\n")}, "\ufffd")
_Place = tuple[str, str, str | None]  # of a histogram: its span, its measure's key and its mode


class Snapshot(NamedTuple):
    """A label set's totals, to be written out after the store's lock is released."""

    text: str
    calls: Counter[tuple[str, str]]
    causes: Counter[str]
    histograms: dict[_Place, Totals]


class LabelSet:
    """The totals of the streams that share a group and the values of its sender labels."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self.text = label_text(labels)
        self.used = 0.0
        self._histograms: dict[_Place, Histogram] = {}
        self._calls: Counter[tuple[str, str]] = Counter()  # by verdict and end reason
        self._causes: Counter[str] = Counter()

    def declare(self, keys: Iterable[str], mode: str | None) -> None:
        """Start these histograms at 0, so that Prometheus sees their first increase."""
        for key in keys:
            if mode or not SCORES[key].has_mode:
                for span in spans_of(SCORES[key]):
                    self._histogram(span, key, mode)

    def add_window(self, window: WindowScored, mode: str | None) -> None:
        for key, score in window.scores.items():
            self._histogram("window", key, mode).add(score)
        for key, values in window.frames.items():
            self._histogram("frame", key, mode).add_frames(values)

    def add_call(self, call: CallEnded) -> None:
        self._calls[call.verdict, call.end_reason] += 1
        if call.verdict in (Verdict.DEGRADED, Verdict.FAULT):
            self._causes[call.causes[0] if call.causes else LOW_SCORE] += 1

    def snapshot(self) -> Snapshot:
        histograms = {place: each.totals() for place, each in self._histograms.items()}
        return Snapshot(self.text, self._calls.copy(), self._causes.copy(), histograms)

    def _histogram(self, span: str, key: str, mode: str | None) -> Histogram:
        if mode and not SCORES[key].has_mode:
            mode = None
        if (found := self._histograms.get(place := (span, key, mode))) is None:
            found = self._histograms[place] = Histogram(SCORES[key])
        return found


class GroupTotals:
    """The set with no sender labels is always there."""

    def __init__(self, group: Group) -> None:
        self._labels = {"group": group.name, **group.labels}
        self._names = group.sender_labels
        self._plain = LabelSet(self._labels)
        self._sets = {("",) * len(self._names): self._plain}
        self._values: list[set[str]] = [set() for _ in self._names]
        self._sweep_at = 0.0

    def fits(self, group: Group) -> bool:
        """Whether the group's series still have these labels."""
        labels = {"group": group.name, **group.labels}
        return (labels, group.sender_labels) == (self._labels, self._names)

    def label_sets(self, now: float) -> list[LabelSet]:
        self._sweep(now)
        return list(self._sets.values())

    def label_set(self, sender_labels: Mapping[str, str], now: float) -> LabelSet:
        if not self._names:
            return self._plain
        self._sweep(now)
        values = tuple([sender_labels.get(name, "") for name in self._names])
        found = self._sets.get(values) or self._admit(values)
        found.used = now
        return found

    def _admit(self, given: tuple[str, ...]) -> LabelSet:
        values = tuple(
            value if not value or value in known or len(known) < MOST_VALUES else OTHER
            for value, known in zip(
                (text.translate(_CONTROLS) for text in given), self._values, strict=True
            )
        )
        if values not in self._sets and len(self._sets) >= MOST_COMBINATIONS:
            values = (OTHER,) * len(values)
        if values not in self._sets:
            named = {name: value for name, value in zip(self._names, values, strict=True) if value}
            self._sets[values] = LabelSet(self._labels | named)
            self._note(values)
        return self._sets[values]

    def _note(self, values: tuple[str, ...]) -> None:
        for value, known in zip(values, self._values, strict=True):
            if value not in ("", OTHER):
                known.add(value)

    def _sweep(self, now: float) -> None:
        if now < self._sweep_at:
            return
        self._sweep_at, self._plain.used = now + _SWEEP_SECONDS, now
        self._sets = {key: s for key, s in self._sets.items() if now - s.used < UNUSED_SECONDS}
        self._values = [set() for _ in self._names]
        for values in self._sets:
            self._note(values)
