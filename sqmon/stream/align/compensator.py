"""Puts a track on the lead's time axis, by the lag that its tracker trusts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import PRESENT
from sqmon.stream.align.growth import DelayGrowth
from sqmon.stream.align.lags import Alignment, aligned_cells, aligned_samples
from sqmon.stream.align.steps import Step, fade_from, repetition
from sqmon.stream.align.tracker import DelayTracker
from sqmon.stream.events import DelayChanged
from sqmon.stream.ingest.track import Sent, Track, pairing_offset
from sqmon.stream.settings import MonitorSettings

OTHER_RUN_SECONDS = 2.0  # how far two senders' clocks, or their arrivals, may differ
UNFLUSHED_SECONDS = 1.5  # that a path may still hold when its call ends
LARGEST_SLEW = 0.002


class Delay(NamedTuple):
    seconds: float | None = None
    drift_ppm: float | None = None
    polarity: int | None = None


class Splice(NamedTuple):
    """At a cell of a tick, the path put so many seconds in or, if negative, left them out."""

    cell: int
    seconds: float
    repetition: float = 0.0  # up to 1, if what was put in is a copy of the output beside it


class DelayCompensator:
    def __init__(
        self, lead: Track, track: Track, settings: MonitorSettings, start: int, *, at_start: bool
    ) -> None:
        self.track = track
        self.examined = start
        self.offset = pairing_offset(lead, track, by_first_blocks=at_start)
        self.reach = settings.max_delay
        self._same_run = lead.run_id == track.run_id
        if self.reach and not self._same_run:
            self.reach += OTHER_RUN_SECONDS
        rate = lead.rate
        self.tracker = DelayTracker(
            lead, track, self.offset * rate, round(self.reach * rate), start
        )
        self._applied: float | None = None  # the lag at which the last render ended
        self._latest = Alignment(0.0)  # of the piece that was rendered last
        self._lost_until = 0
        self.growth = DelayGrowth()

    def delay_seconds(self, alignment: Alignment) -> float:
        return alignment.lag / self.track.rate - self.offset

    def delay(self) -> Delay:
        """Return what is known of the delay at the latest audio."""
        known = self.tracker.delay
        if not (known and self.tracker.trusted):
            return Delay()
        alignment = self.tracker.alignment(self.examined)
        drift = None if known.kalman.drift is None else known.kalman.drift * 1e6
        return Delay(self.delay_seconds(alignment), drift, alignment.polarity)

    def covers(self, stop: int) -> bool:
        """Whether all that the lead's cells before `stop` need has come."""
        return self.tracker.visible(stop) <= self.track.cells.end

    def ends_early(self, stop: int) -> bool:
        """Whether the track stops further before a cell of the lead than a call's end explains."""
        lag = min(self.offset * self.track.rate, self.tracker.lag_at(stop))
        missing = (stop * self.track.cell + lag - self.track.length) / self.track.rate
        allowed = UNFLUSHED_SECONDS + (0 if self._same_run else OTHER_RUN_SECONDS)
        return missing > allowed or not self.track.length

    def pass_over(self, stop: int) -> None:
        self.examined, self._applied = stop, None
        self.tracker.pass_over(stop)

    def render(
        self,
        start: int,
        stop: int,
        audio: Float32Array,
        cells: Float32Array,
        wide: Float32Array | None,
    ) -> tuple[Sequence[DelayChanged], Sequence[Splice]]:
        """Fill `audio` and `cells` for a span of the lead. Cells of unknown lag count as lost."""
        tracker, cell = self.tracker, self.track.cell
        if not tracker.steps and start >= self._lost_until:
            self._render_piece(start, stop, audio, cells, wide, None)
            self._note_growth(stop)
            return (), ()
        changes, splices, position, fading = [], [], start, None
        while position < stop:
            step = tracker.steps[0] if tracker.steps else None
            if step and step.cell <= position:
                tracker.steps.popleft()
                before = self.delay_seconds(step.before) if step.before else None
                after = self.delay_seconds(self._target(position))
                changes.append(DelayChanged(before, after, self._same_run))
                if step.before:
                    splices.append(self._splice(position - start, step, step.before))
                self._applied, self._lost_until = None, step.cell + step.lost
                fading = None if step.lost else step.before
                continue
            end = min(step.cell, stop) if step else stop
            if position < self._lost_until:
                end = min(end, self._lost_until)
            first, last = position - start, end - start
            rows = audio[first * cell : last * cell], cells[first:last]
            wide_part = None if wide is None else wide.reshape(len(cells), -1)[first:last].ravel()
            self._render_piece(position, end, *rows, wide_part, fading)
            position, fading = end, None
        self._note_growth(stop)
        return changes, splices

    def as_sent(self, start: int, stop: int) -> Sent | None:
        """Return the span that was rendered last, to the nearest sample of the track's own rate."""
        return self.track.as_sent(start, stop, self._applied or 0.0)

    def _render_piece(
        self,
        start: int,
        stop: int,
        audio: Float32Array,
        cells: Float32Array,
        wide: Float32Array | None,
        fading: Alignment | None,
    ) -> None:
        """Fill a span that holds no step. `fading` is the alignment before one at its start."""
        track, steps = self.track, self.tracker.steps
        alignment = self._latest = self._glide(start, stop)
        if start < self._lost_until:
            for rows in (audio, cells) if wide is None else (audio, cells, wide):
                rows[:] = 0
            cells[:, PRESENT] = 1
        else:
            _read(track, start, audio, alignment, fading)
            if wide is not None and track.wide:
                factor = track.wide.cell / track.cell
                _read(
                    track.wide,
                    start,
                    wide,
                    alignment.scaled(factor),
                    fading and fading.scaled(factor),
                )
            cells[:] = aligned_cells(track, start, stop, alignment.lag)
        if steps[0].before is None if steps else not self.tracker.trusted:
            cells[:, PRESENT] = 0

    def _note_growth(self, cell: int) -> None:
        if self.tracker.trusted:
            self.growth.observe(self._latest.lag / self.track.rate, self._latest.slope, cell)

    def _splice(self, cell: int, step: Step, before: Alignment) -> Splice:
        track, length = self.track, self._target(step.cell).lag - before.lag
        likeness = repetition(track, round(step.cell * track.cell + before.lag), round(length))
        return Splice(cell, length / track.rate, likeness)

    def _target(self, cell: int) -> Alignment:
        if self.tracker.steps and (step := self.tracker.steps[0]).before:
            return step.before.after((cell - step.cell) * self.track.cell)
        return self.tracker.alignment(cell)

    def _glide(self, start: int, stop: int) -> Alignment:
        """Move from the lag in use to the latest estimate, since a jump would be a click."""
        target = self._target(start)
        length = (stop - start) * self.track.cell
        lag = target.lag if self._applied is None else self._applied
        if abs(slew := (target.lag - lag) / length) > LARGEST_SLEW:
            slew = math.copysign(LARGEST_SLEW, slew)
        self._applied = lag + (target.slope + slew) * length
        return Alignment(lag, target.slope + slew, target.polarity)


def _read(
    track: Track, cell: int, out: Float32Array, alignment: Alignment, fading: Alignment | None
) -> None:
    aligned_samples(track, cell * track.cell, out, alignment)
    if fading:
        fade_from(track, cell * track.cell, out, fading)
