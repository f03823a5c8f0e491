"""Walks along the lead in ticks of fixed length, and gives out the roles side by side.

The lead is the reference or, for an enhancer that has none, its input. A tick is examined once
every follower has its audio for it, so neither message sizes nor the order of roles change it.
"""

import random
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from sqmon.dsp.activity import SpeechGate
from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import CELLS_PER_SECOND, COLUMNS, PRESENT, cells_in
from sqmon.stream.arrival import ASTRAY_SPEECH, ArrivalWatch
from sqmon.stream.follower import Follower
from sqmon.stream.lags import Span, aligned_cells
from sqmon.stream.mute import MuteDetector, weigh_output
from sqmon.stream.patience import Deadline
from sqmon.stream.settings import MonitorSettings
from sqmon.stream.status import DelayChanged, State
from sqmon.stream.track import Track
from sqmon.wire import Role

TICK = cells_in(0.25)
SHARE_TICKS = 24  # the cycle in which a share of the ticks is taken, in one piece


class Stretch(NamedTuple):
    """One tick of aligned audio. Its rows are the lead, the output and perhaps the input."""

    start_seconds: float
    audio: Float32Array
    cells: Float32Array
    length: int  # samples, without the zeros that fill a stream's last cell
    speech: int
    dead: bool
    exact: bool  # aligned to a fraction of a sample, beyond doubt
    fault: State | None
    delay_changes: list[DelayChanged]


class Passed(NamedTuple):
    """A tick that was only watched for a dead output, to save time."""

    cells: int
    speech: int


class Pairing:
    """`earlier` is the pairing that a restart of the lead ended, whose faults still count."""

    def __init__(self, lead: Track, settings: MonitorSettings, earlier: "Pairing | None") -> None:
        self.lead = lead
        self.followers: dict[Role, Follower] = {}
        self.finished = False
        self.share = 1.0  # of a healthy stream's ticks that are aligned and given out
        self._settings = settings
        self._turn = random.randrange(SHARE_TICKS)  # so that streams take their shares in turn
        self._gate = SpeechGate()
        self._mute: MuteDetector = earlier._mute if earlier else MuteDetector()
        self._earlier: dict[Role, Follower] = earlier.followers if earlier else {}
        self._gated = self._head = self._committed = 0
        # A tick ends where the first window does, so that it is scored with no audio beyond it.
        self._phase = -(-round(settings.window * lead.rate) // lead.cell) % TICK
        self._arrival = ArrivalWatch()

    @property
    def fault(self) -> State | None:
        if self._arrival.fault or self._mute.muted:
            return self._arrival.fault or State.MUTED
        return State.UNALIGNED if self.followers[Role.PROCESSED].tracker.unaligned else None

    @property
    def may_be_muted(self) -> bool:
        return self._mute.suspects

    @property
    def position(self) -> int:
        """The lead's cell up to which audio has been examined."""
        return self._head

    def follow(self, role: Role, track: Track, *, at_start: bool) -> Iterator[Stretch]:
        """Follow a role in a new track. What the old one had settled is given out first."""
        if (old := self.followers.get(role)) and old.tracker.lock:
            old.tracker.settle(final=False)
            yield from self._commit()
        self._head = self._committed
        self._arrival.count_afresh()
        follower = Follower(self.lead, track, self._settings, self._head, at_start=at_start)
        if before := old or self._earlier.pop(role, None):
            follower.tracker.inherit(before.tracker)
        self.followers[role] = follower

    def advance(self, deadline: Deadline, *, final: bool = False) -> Iterator[Stretch | Passed]:
        """Give out what can be settled. With `final`, nothing more will come for this lead."""
        lead, followers = self.lead, self.followers.values()
        for track in (lead, *(follower.track for follower in followers)):
            track.measure()
        final = lead.closed and (final or all(follower.track.closed for follower in followers))
        while (stop := self._tick_end(self._head)) > self._head:
            covered = all(follower.covers(stop) for follower in followers)
            if not (covered or final or stop <= deadline.cell):
                return
            if self.share < 1 and covered and (passed := (yield from self._pass(stop))):
                yield passed
                continue
            self._examine(self._head, stop, deadline)
            yield from self._commit()
            self._trim()
        if lead.closed:
            for follower in followers:
                follower.tracker.settle(final=True)
            self.finished = True
            yield from self._commit()

    def forgive(self) -> None:
        """After a stall, a fault has to show itself again."""
        self._arrival, self._mute = ArrivalWatch(), MuteDetector()
        self.followers[Role.PROCESSED].tracker.forgive()

    def has_work(self) -> bool:
        lead = self.lead
        return lead.closed or lead.length >= self._next_boundary(self._head) * lead.cell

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

    def _pass(self, stop: int) -> Generator[Stretch, None, Passed | None]:
        """Pass over the next tick, if its turn has come and nothing about it is in doubt."""
        start, followers = self._head, self.followers.values()
        lost = self._lost_ticks(stop)
        is_due = (start // TICK + self._turn) % SHARE_TICKS < self.share * SHARE_TICKS
        if (is_due and not lost) or self.fault:
            return None
        if not all(follower.tracker.is_calm for follower in followers):
            return None
        if lost:
            stop, speech = stop + (lost - 1) * TICK, 0
            self._gated = max(self._gated, stop)
            self._turn -= lost  # or the stream's share could fall in a gap time after time
        else:
            processed = self.followers[Role.PROCESSED]
            lag = processed.tracker.alignment(start).lag
            facing = aligned_cells(processed.track, start, stop, lag)
            output = weigh_output(self._gated_cells(start, stop), facing)
            if output.quiet or not output.present:
                return None
            self._mute.observe(output, 0)
            speech = output.speech
        if self._committed < start:
            for follower in followers:
                follower.tracker.settle(final=False)
            yield from self._commit()
        for follower in followers:
            follower.pass_over(stop)
        self._head = self._committed = stop
        if lost or stop // TICK % 4 == 0:
            self._trim()
        return Passed(stop - start, speech)

    def _lost_ticks(self, stop: int) -> int:
        """Count the lead's wholly lost ticks in a row, from the next one, which ends at `stop`."""
        present = self.lead.cells.read(self._head, self.lead.cells.end)[:, PRESENT]
        if present[0]:
            return 0
        gap_end = self._head + (int(present.argmax()) or len(present))
        count = max((gap_end - stop) // TICK + 1, 0)
        followers = self.followers.values()
        while count and not all(each.covers(stop + (count - 1) * TICK) for each in followers):
            count -= 1
        return count

    def _examine(self, start: int, stop: int, deadline: Deadline) -> None:
        cells = self._gated_cells(start, stop)
        self._head = stop
        for role, follower in self.followers.items():
            if stop <= follower.examined:
                continue
            follower.examined = stop
            tracker = follower.tracker
            lag = tracker.alignment(start).lag
            output = weigh_output(cells, aligned_cells(follower.track, start, stop, lag))
            if role is Role.PROCESSED:
                over = follower.ends_early(stop) if self.lead.closed else deadline.silent
                self._arrival.observe(output, deadline.now, gone=over and not follower.covers(stop))
                patience = 0 if tracker.trusted else tracker.unseen + TICK // 2
                self._mute.observe(output, ASTRAY_SPEECH if tracker.unaligned else patience)
            silent = self._arrival.fault is not None or self._mute.muted
            tracker.examine(Span(start, stop, 0 if silent else output.shared, output.dead))
            # An input that is not found must not hold back the output's scores.
            unfound = role is Role.INPUT and not tracker.trusted
            if silent or (unfound and self.followers[Role.PROCESSED].tracker.ready > start):
                tracker.settle(final=False)

    def _commit(self) -> Iterator[Stretch]:
        trackers = [follower.tracker for follower in self.followers.values()]
        while (start := self._committed) < self._head:
            stop = self._tick_end(start)
            for tracker in trackers:
                if tracker.ready < stop or not (self.finished or tracker.has_seen(stop)):
                    return
            self._committed = stop
            yield self._stretch(start, stop)

    def _stretch(self, start: int, stop: int) -> Stretch:
        lead, rows, fault = self.lead, 1 + len(self.followers), self.fault
        audio = np.empty((rows, (stop - start) * lead.cell), np.float32)
        cells = np.empty((rows, stop - start, COLUMNS), np.float32)
        audio[0] = lead.samples.read(start * lead.cell, stop * lead.cell)
        cells[0] = lead.cells.read(start, stop)
        changes = self.followers[Role.PROCESSED].render(start, stop, audio[1], cells[1])
        if source := self.followers.get(Role.INPUT):
            source.render(start, stop, audio[2], cells[2])
            if not cells[2, :, PRESENT].any():
                audio, cells = audio[:2], cells[:2]
        if fault:
            cells[1, :, PRESENT] = 1  # it belongs in the window as it is, to be listened to
        output = weigh_output(cells[0], cells[1])
        dead = fault is State.MUTED or (output.dead and output.strong >= TICK // 3)
        if dead:  # the measures ignore gain, and would find speech 60 dB down as good as ever
            audio[1] = 0
        seconds = lead.first_position / lead.sample_rate + start / CELLS_PER_SECOND
        length = min(stop * lead.cell, lead.length) - start * lead.cell
        exact = all(follower.tracker.is_exact(start) for follower in self.followers.values())
        return Stretch(seconds, audio, cells, length, output.speech, dead, exact, fault, changes)

    def _trim(self) -> None:
        oldest_audio = oldest_envelope = self._committed
        for follower in self.followers.values():
            audio, envelope, lag = follower.tracker.oldest()
            oldest_audio, oldest_envelope = min(oldest_audio, audio), min(oldest_envelope, envelope)
            follower.track.drop_before(min(audio, self._committed) + lag, envelope=envelope + lag)
        self.lead.drop_before(oldest_audio, envelope=oldest_envelope)
