"""Walks along the lead in ticks of fixed length, and gives out the roles side by side.

The lead is the reference or, for an enhancer that has none, its input. A tick is examined once
every compensator has its audio for it, so neither message sizes nor the order of roles change it.
"""

import random
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import CELLS_PER_SECOND, COLUMNS, PRESENT, SOUND, VOICE, cells_in
from sqmon.dsp.voice.gates import CleanGate, NoisyGate
from sqmon.stream.align.arrival import ArrivalWatch
from sqmon.stream.align.compensator import DelayCompensator, Splice
from sqmon.stream.align.lags import Span, aligned_cells
from sqmon.stream.align.mute import MuteDetector, weigh_output
from sqmon.stream.align.output_timeout import Deadline
from sqmon.stream.events import DelayChanged
from sqmon.stream.ingest.track import Sent, Track
from sqmon.stream.settings import MonitorSettings
from sqmon.stream.status import MUTED, UNALIGNED, State
from sqmon.wire import Role

TICK = cells_in(0.25)
OTHER_PAUSE = cells_in(15)  # of speech, for which a crossed stream's own pause may last
TRIM_TICKS = 4  # old audio is dropped once in so many
SHARE_TICKS = 24  # the cycle in which a share of the ticks is taken, in one piece


@dataclass(slots=True)
class Tick:
    """One tick of aligned audio. Its rows are the lead, the output and perhaps the input."""

    start_seconds: float
    audio: Float32Array
    cells: Float32Array
    count: int  # of cells in a row
    length: int  # samples, without the zeros that fill a stream's last cell
    speech: int
    dead: bool
    exact: bool  # the output is aligned to a fraction of a sample, beyond doubt
    fault: State | None
    delay_changes: Sequence[DelayChanged]
    wide: Float32Array | None  # `audio` at a higher rate, if a measure asks for that
    splices: Sequence[Splice]  # the steps in the output's delay that were undone in it
    sent: Sequence[Sent | None]  # the rows as they came, if any came above the analysis rate
    input_unseen: bool  # there is an input, but no row for it
    delay_growth: float  # seconds by which the output is further behind than it has been
    speed: float | None  # of an output that is unaligned for being too fast or too slow
    input_exact: bool
    invalid: bool  # the output held NaN or infinity


class SkippedTick(NamedTuple):
    """A tick that is neither scored nor diagnosed, to save time."""

    cells: int
    speech: int


class Pairing:
    """`earlier` is the pairing that a restart of the lead ended, whose faults still count."""

    output: DelayCompensator  # of the processed role, which is followed first

    def __init__(
        self, lead: Track, role: Role, settings: MonitorSettings, earlier: "Pairing | None"
    ) -> None:
        self.lead = lead
        self.compensators: dict[Role, DelayCompensator] = {}
        self.finished = False
        self.share = 1.0  # of a healthy stream's ticks that are aligned and given out
        self._settings = settings
        self._turn = random.randrange(SHARE_TICKS)  # so that streams take their shares in turn
        self._gate = NoisyGate() if role is Role.INPUT else CleanGate(strict=role is Role.PROCESSED)
        self._mute: MuteDetector = earlier._mute if earlier else MuteDetector()
        self._earlier: dict[Role, DelayCompensator] = earlier.compensators if earlier else {}
        self._gated = self._head = self._committed = self._waited = 0
        # A tick ends where the first window does, so that it is scored with no audio beyond it.
        self._phase = -(-round(settings.window * lead.rate) // lead.cell) % TICK
        self._arrival = ArrivalWatch()
        self._told: State | None = None  # the fault of the last tick that was given out

    @property
    def fault(self) -> State | None:
        if self._arrival.fault or self._mute.muted:
            return self._arrival.fault or MUTED
        return UNALIGNED if self.output.tracker.is_astray else None

    @property
    def may_be_muted(self) -> bool:
        return self._mute.suspects

    @property
    def position(self) -> int:
        """The lead's cell up to which audio has been examined."""
        return self._head

    def follow(self, role: Role, track: Track, *, at_start: bool) -> Iterator[Tick | SkippedTick]:
        """Follow a role in a new track. What the old one had settled is given out first."""
        if (old := self.compensators.get(role)) and old.tracker.delay:
            old.tracker.settle(final=False)
            yield from self._commit()
        self._head = self._committed
        self._arrival.count_afresh()
        compensator = DelayCompensator(
            self.lead, track, self._settings, self._head, at_start=at_start
        )
        if role is Role.INPUT:
            compensator.tracker.expect_noise()
        if before := old or self._earlier.pop(role, None):
            compensator.tracker.inherit(before.tracker)
        self.compensators[role] = compensator
        self.output = self.compensators[Role.PROCESSED]

    def advance(self, deadline: Deadline, *, final: bool = False) -> Iterator[Tick | SkippedTick]:
        """Give out what can be settled. With `final`, nothing more will come for this lead."""
        lead, compensators = self.lead, self.compensators.values()
        lead.measure()
        for compensator in compensators:
            compensator.track.measure()
        final = lead.closed and (
            final or all(compensator.track.closed for compensator in compensators)
        )
        while (stop := self._tick_end(self._head)) > self._head:
            covered = self._is_covered(stop)
            if not (covered or final or stop <= deadline.cell):
                return
            if self.share < 1 and covered and (passed := (yield from self._pass(stop))):
                yield passed
                continue
            self._examine(self._head, stop, deadline)
            yield from self._commit()
            if stop // TICK % TRIM_TICKS == 0:
                self._trim()
        if lead.closed:
            for compensator in compensators:
                compensator.tracker.settle(final=True)
            self.finished = True
            yield from self._commit()

    def forgive(self) -> None:
        """After a stall, a fault has to show itself again."""
        self._arrival, self._mute = ArrivalWatch(), MuteDetector()
        self.output.tracker.forgive()

    def has_work(self) -> bool:
        lead = self.lead
        return lead.closed or lead.length >= self._next_boundary(self._head) * lead.cell

    def _is_covered(self, stop: int) -> bool:
        for compensator in self.compensators.values():  # noqa: SIM110 (a generator is dearer)
            if not compensator.covers(stop):
                return False
        return True

    def _next_boundary(self, cell: int) -> int:
        return cell + TICK - (cell - self._phase) % TICK

    def _tick_end(self, cell: int) -> int:
        """Return where the tick that starts at `cell` ends, or `cell` if it has not all come."""
        stop, have = self._next_boundary(cell), self.lead.cells.end
        return stop if stop <= have else have if self.lead.closed else cell

    def _gated_cells(self, start: int, stop: int) -> Float32Array:
        if stop > self._gated:
            self.lead.mark_speech(self._gate, start, stop)
            self._gated = stop
        return self.lead.cells.read(start, stop)

    def _place(self, cell: int) -> int:
        return (cell // TICK + self._turn) % SHARE_TICKS

    def _is_in_share(self, cell: int) -> bool:
        return self.share == 1 or self._place(cell) < self.share * SHARE_TICKS

    def _pass(self, stop: int) -> Generator[Tick | SkippedTick, None, SkippedTick | None]:
        """Pass over the next tick, if its turn has come and nothing about it is in doubt."""
        start, compensators = self._head, self.compensators.values()
        lost = self._lost_ticks(stop)
        may_wait = not self._place(start) and self._waited < SHARE_TICKS
        self._waited = self._waited + 1 if may_wait else 0
        if (self._is_in_share(start) and not (lost or may_wait)) or self.fault:
            return None
        if not all(compensator.tracker.is_calm for compensator in compensators):
            return None
        if lost:
            stop, speech = stop + (lost - 1) * TICK, 0
            self._gated = max(self._gated, stop)
            self._turn -= lost  # or the stream's share could fall in a gap time after time
        else:
            lag = self.output.tracker.lag_at(start)
            facing = aligned_cells(self.output.track, start, stop, lag)
            output = weigh_output(self._gated_cells(start, stop), facing)
            if output.quiet or not output.present or (may_wait and output.speech):
                return None
            span = Span(start, stop, output.voiced, False, output.sounding)
            if not self.output.tracker.may_pass_over(span):
                return None
            self._turn -= may_wait  # a share that fell in a pause would give no score
            self._mute.observe(output, 0)
            speech = output.speech
        if self._committed < start:
            for compensator in compensators:
                compensator.tracker.settle(final=False)
            yield from self._commit()
        for compensator in compensators:
            compensator.pass_over(stop)
        self._head = self._committed = stop
        if lost or stop // TICK % TRIM_TICKS == 0:
            self._trim()
        return SkippedTick(stop - start, speech)

    def _lost_ticks(self, stop: int) -> int:
        """Count the lead's wholly lost ticks in a row, from the next one, which ends at `stop`."""
        present = self.lead.cells.read(self._head, self.lead.cells.end)[:, PRESENT]
        if present[0]:
            return 0
        gap_end = self._head + (int(present.argmax()) or len(present))
        count = max((gap_end - stop) // TICK + 1, 0)
        while count and not self._is_covered(stop + (count - 1) * TICK):
            count -= 1
        return count

    def _examine(self, start: int, stop: int, deadline: Deadline) -> None:
        cells = self._gated_cells(start, stop)
        self._head = stop
        for compensator in self.compensators.values():
            if stop <= compensator.examined:
                continue
            compensator.examined = stop
            tracker = compensator.tracker
            lag = tracker.lag_at(start)
            output = weigh_output(cells, aligned_cells(compensator.track, start, stop, lag))
            if compensator is self.output:
                over = compensator.ends_early(stop) if self.lead.closed else deadline.silent
                self._arrival.observe(
                    output, deadline.now, gone=over and not compensator.covers(stop)
                )
                unseen = 0 if tracker.trusted else tracker.unseen + TICK // 2
                self._mute.observe(output, OTHER_PAUSE if tracker.hears_other_sound else unseen)
            silent = self._arrival.fault is not None or self._mute.muted
            speech = 0 if silent else output.voiced
            tracker.examine(Span(start, stop, speech, output.dead, output.sounding))
            # An input that is not found must not hold back the output's scores.
            unfound = compensator is not self.output and not tracker.trusted
            if silent or (unfound and self.output.tracker.ready > start):
                tracker.settle(final=False)

    def _commit(self) -> Iterator[Tick | SkippedTick]:
        while (start := self._committed) < self._head:
            stop = self._tick_end(start)
            for compensator in self.compensators.values():
                tracker = compensator.tracker
                if tracker.ready < stop or not (self.finished or tracker.has_seen(stop)):
                    return
            self._committed, fault = stop, self.fault
            if self._told is fault is UNALIGNED and not self._is_in_share(start):
                # It has been searched. In a mass outage, diagnosing all of it would delay the rest.
                cells = self.lead.cells.read(start, stop)
                yield SkippedTick(stop - start, int(np.count_nonzero(cells[:, VOICE])))
            else:
                self._told = fault
                yield self._tick(start, stop, fault)

    def _tick(self, start: int, stop: int, fault: State | None) -> Tick:
        lead, rows, count = self.lead, 1 + len(self.compensators), stop - start
        first, last = start * lead.cell, stop * lead.cell
        audio = np.empty((rows, last - first), np.float32)
        cells = np.empty((rows, count, COLUMNS), np.float32)
        audio[0] = lead.samples.read(first, last)
        cells[0] = lead.cells.read(start, stop)
        wide = None
        if copy := lead.wide:
            wide = np.empty((rows, count * copy.cell), np.float32)
            wide[0] = copy.samples.read(start * copy.cell, stop * copy.cell)
        processed, facing = self.output, cells[1]
        changes, splices = processed.render(start, stop, audio[1], facing, _row(wide, 1))
        exact = input_exact = processed.tracker.is_exact(start)
        sent, unseen = [lead.as_sent(start, stop), processed.as_sent(start, stop)], False
        if rows > 2:
            source = self.compensators[Role.INPUT]
            source.render(start, stop, audio[2], cells[2], _row(wide, 2))
            input_exact = source.tracker.is_exact(start)
            if unseen := not cells[2, :, PRESENT].any():
                audio, cells, wide = audio[:2], cells[:2], _row(wide, slice(2))
            else:
                sent.append(source.as_sent(start, stop))
        if fault:
            facing[:, PRESENT] = 1  # it belongs in the window as it is, to be listened to
            cells[0, :, VOICE] = np.maximum(cells[0, :, VOICE], cells[0, :, SOUND])  # music too
        output = weigh_output(cells[0], facing)
        dead = fault is MUTED or (output.dead and output.strong >= TICK // 3)
        if dead:  # the measures ignore gain, and would find speech 60 dB down as good as ever
            audio[1] = 0
            if wide is not None:
                wide[1] = 0
        return Tick(
            lead.first_position / lead.sample_rate + start / CELLS_PER_SECOND,
            audio,
            cells,
            count,
            (last if last < lead.length else lead.length) - first,
            output.speech,
            dead,
            exact,
            fault,
            changes,
            wide,
            splices,
            sent if any(sent) else (),
            unseen,
            processed.growth.seconds,
            processed.tracker.speed,
            input_exact,
            output.invalid,
        )

    def _trim(self) -> None:
        oldest_audio = oldest_envelope = self._committed
        for compensator in self.compensators.values():
            audio, envelope, lag = compensator.tracker.oldest()
            oldest_audio, oldest_envelope = min(oldest_audio, audio), min(oldest_envelope, envelope)
            compensator.track.drop_before(
                min(audio, self._committed) + lag, envelope=envelope + lag
            )
        self.lead.drop_before(oldest_audio, envelope=oldest_envelope)


def _row(rows: Float32Array | None, index: int | slice) -> Float32Array | None:
    return None if rows is None else rows[index]
