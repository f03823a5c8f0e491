"""From the blocks of all roles to aligned audio, across restarts, silences and ends."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from sqmon.dsp.cells import CELLS_PER_SECOND, cells_in
from sqmon.measures.rates import analysis_rate_for
from sqmon.stream.align.compensator import OTHER_RUN_SECONDS, Delay
from sqmon.stream.align.output_timeout import (
    LONGEST_BACKLOG,
    SILENT_SECONDS,
    SKEW_SECONDS,
    Deadline,
    OutputTimeout,
)
from sqmon.stream.align.pairing import TICK, Pairing, SkippedTick, Tick
from sqmon.stream.events import BlockRejected
from sqmon.stream.ingest.intake import Intake
from sqmon.stream.ingest.track import Track, pairing_offset
from sqmon.stream.settings import MonitorSettings
from sqmon.stream.status import UNALIGNED
from sqmon.wire import INPUT, PROCESSED, REFERENCE, Block, Role

KEPT_WITHOUT_LEAD = cells_in(10)


class Began(NamedTuple):
    """The lead has a new track. Ticks have this rate and lead from now on."""

    rate: int
    lead: Role


Aligned = Tick | SkippedTick | Began | BlockRejected


class Aligner:
    def __init__(self, settings: MonitorSettings) -> None:
        self.intakes: dict[Role, Intake] = {}
        self.ended = False
        self.unpaired = False  # the sender says that the output is all there is
        self.share = 1.0  # see `Pairing`
        self._settings = settings
        self._pairing: Pairing | None = None
        self._lead = REFERENCE
        self._timeout = OutputTimeout(0.0)
        self._woke: float | None = None
        self._tracks_changed = False
        self._overtime: dict[Role, float] = {}  # how much later than usual a next block is due

    def push(self, block: Block, now: float, followed: bool) -> Iterator[Aligned]:
        """`followed` says that the next block is pushed at once, and may settle this one too."""
        role = block.role
        if (intake := self.intakes.get(role)) is None:
            intake = self.intakes[role] = Intake(self._settings.max_jump)
        before = intake.track
        if rejection := intake.accept(block, now):
            yield rejection
        if self._woke is None:
            self._woke = now
        length, rate = block.length, block.sample_rate
        if length > SKEW_SECONDS * rate:
            self._overtime[role] = length / rate - SKEW_SECONDS
        elif length and self._overtime:
            self._overtime.pop(role, None)
        if intake.track is not before:
            self._note_new_track(now)
        elif not (before or any(other.track for other in self.intakes.values())):
            self.ended = block.end
        third = role is INPUT and self._lead is REFERENCE
        if self._tracks_changed or third or not self._pairing:
            yield from self._pair(now)
        cells = length * CELLS_PER_SECOND // rate
        if (pairing := self._pairing) and intake.track is pairing.lead:
            stop = -(-pairing.lead.length // pairing.lead.cell)
            self._timeout.note_lead(now, stop - cells, stop, self._heard(PROCESSED))
            if not followed or pairing.lead.closed:
                yield from self._walk(now)
        else:
            yield from self._walk(now)
            self._bound(intake, LONGEST_BACKLOG + cells)

    def advance(self, now: float) -> Iterator[Aligned]:
        for role, intake in self.intakes.items():
            if now - self._heard(role) >= SKEW_SECONDS:
                before = intake.track
                intake.give_up_waiting()
                self._tracks_changed |= intake.track is not before
        if self._tracks_changed:
            yield from self._pair(now)
        if self._pairing and self._pairing.fault is UNALIGNED and not self.ended:
            yield from self._pair_anew_if_astray(self._pairing)
        yield from self._walk(now)
        if self.ended or self.is_stalled(now):
            for intake in self.intakes.values():
                if not self._pairing or intake.track is not self._pairing.lead:
                    self._bound(intake, KEPT_WITHOUT_LEAD)

    def finish(self, now: float) -> Iterator[Aligned]:
        for intake in self.intakes.values():
            intake.close()
        yield from self._pair(now, final=True)
        yield from self._walk(now, final=True)
        self.ended = True

    def reconfigure(self, settings: MonitorSettings, now: float) -> Iterator[Aligned]:
        """Go on from the next audio with other settings."""
        self._settings, self._pairing, self._tracks_changed = settings, None, True
        for intake in self.intakes.values():
            intake.renew_track()
        return self._pair(now)

    def suspend(self, now: float) -> Iterator[Aligned]:
        """Settle and free the audio of a sender that has vanished. It may still come back."""
        pairing, self._pairing = self._pairing, None
        for intake in self.intakes.values():
            intake.renew_track()
        if pairing:
            yield from pairing.advance(Deadline(0, False, now), final=True)

    def is_stalled(self, now: float) -> bool:
        if self._woke is None or (self._pairing and self._pairing.lead.closed):
            return False
        lead = self._lead if self._pairing else REFERENCE
        return now - self._heard(lead) >= SILENT_SECONDS and now - self._woke >= SILENT_SECONDS

    def may_be_muted(self) -> bool:
        return bool(self._pairing and self._pairing.may_be_muted and not self.ended)

    def delay(self) -> Delay:
        return self._pairing.output.delay() if self._pairing else Delay()

    def forgive(self) -> None:
        if self._pairing:
            self._pairing.forgive()

    def release(self) -> None:
        """Free the audio of a stream that has ended."""
        self._pairing = None
        for intake in self.intakes.values():
            if intake.track and intake.track.closed and intake.track.seconds:
                intake.renew_track()

    def _heard(self, role: Role) -> float:
        """When a role was last heard. A long block counts as heard for most of its length."""
        if (intake := self.intakes.get(role)) is None:
            return -math.inf
        return intake.heard + self._overtime[role] if role in self._overtime else intake.heard

    def _track(self, role: Role) -> Track | None:
        return self.intakes[role].track if role in self.intakes else None

    def _note_new_track(self, now: float) -> None:
        self._tracks_changed = True
        if self.ended:  # a new call under the same name
            self.ended, self._woke, self._pairing = False, now, None
            for intake in self.intakes.values():
                if intake.track and intake.track.closed and intake.heard < now:
                    intake.track = None

    def _choose_lead(self, now: float, final: bool) -> Role | None:
        if self._track(REFERENCE):
            return REFERENCE
        alone = self.unpaired or not self._settings.needs_source
        role = PROCESSED if alone and not self._track(INPUT) else INPUT
        track = self._track(role)
        if track is None or self._woke is None:
            return None
        # The reference may only be late.
        waited = now - self._woke >= SKEW_SECONDS or cells_in(track.seconds) > LONGEST_BACKLOG / 2
        return role if waited or final or self.unpaired else None

    def _pair(self, now: float, *, final: bool = False) -> Iterator[Aligned]:
        """Make the pairing match the tracks that the intakes now have."""
        if self.ended or (role := self._choose_lead(now, final)) is None:
            return
        self._tracks_changed = False
        pairing, lead = self._pairing, self._track(role)
        assert lead
        if pairing is None or pairing.lead is not lead:
            if pairing:
                if self._lead is role:
                    pairing.lead.close()
                    yield from pairing.advance(Deadline(0, False, now), final=True)
                else:
                    self.intakes[self._lead].renew_track()
            rate = self._settings.analysis_rate or analysis_rate_for(lead.sample_rate)
            lead = self._opened(role, rate)
            self._lead, self._timeout = role, OutputTimeout(now)
            self._timeout.note_lead(now, 0, -(-lead.length // lead.cell), now)
            alone = role is PROCESSED  # it is then paired with itself
            settings = replace(self._settings, max_delay=0) if alone else self._settings
            pairing = self._pairing = Pairing(lead, role, settings, pairing)
            yield Began(rate, role)
            if alone:
                yield from pairing.follow(role, lead, at_start=True)
        for other in (PROCESSED, INPUT):
            followed, track = pairing.compensators.get(other), self._track(other)
            if other is role or (followed and track in (None, followed.track)):
                continue
            if track and (other is PROCESSED or not self._is_input_gone(now)):
                track = self._opened(other, lead.rate)
            elif other is PROCESSED:  # until the output comes, it is an empty track
                track = Track(lead.run_id, lead.sample_rate, lead.first_position, lead.anchor)
                track.open(lead.rate, self._settings.wide_rate(lead.rate))
            else:
                continue
            fresh = not any(self.intakes[r].restarts for r in (role, other) if r in self.intakes)
            apart = abs(lead.first_anchor.arrived - track.first_anchor.arrived)
            yield from pairing.follow(other, track, at_start=fresh and apart < SILENT_SECONDS)

    def _opened(self, role: Role, rate: int) -> Track:
        intake = self.intakes[role]
        if intake.track and intake.track.rate not in (0, rate):
            intake.renew_track()
        assert intake.track
        if not intake.track.rate:
            intake.track.open(rate, self._settings.wide_rate(rate))
        return intake.track

    def _is_input_gone(self, now: float) -> bool:
        return min(now, self._heard(self._lead)) - self._heard(INPUT) >= SKEW_SECONDS

    def _pair_anew_if_astray(self, pairing: Pairing) -> Iterator[Tick | SkippedTick]:
        """Senders with runs of their own drift apart when one of them stops counting."""
        output = pairing.output
        offset = pairing_offset(pairing.lead, output.track, by_first_blocks=False)
        if abs(offset - output.offset) > OTHER_RUN_SECONDS / 2:
            yield from pairing.follow(PROCESSED, output.track, at_start=False)

    def _walk(self, now: float, *, final: bool = False) -> Iterator[Tick | SkippedTick]:
        pairing = self._pairing
        if pairing is None or self.ended or not pairing.has_work():
            return
        pairing.share = self.share
        heard, ended = self._heard(PROCESSED), pairing.lead.closed
        deadline = self._timeout.deadline(now, heard, pairing.output.reach, ended=ended)
        yield from pairing.advance(deadline, final=final)
        source = pairing.compensators.get(INPUT)
        if source and self._is_input_gone(now) and not source.covers(pairing.position + TICK):
            del pairing.compensators[INPUT]  # the output is scored without it
            yield from pairing.advance(deadline)
        self.ended = pairing.finished

    def _bound(self, intake: Intake, cells: int) -> None:
        """Keep only the newest cells of a track that the lead does not catch up with."""
        if track := intake.track:
            if not track.rate:
                if cells_in(track.seconds) > cells:
                    intake.renew_track()
            elif track.samples.end - track.samples.start > cells * track.cell:
                track.measure()
                track.drop_before(track.cells.end - cells)
