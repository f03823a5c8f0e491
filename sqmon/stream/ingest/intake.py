"""Puts one role's blocks in order, and accounts for loss, duplicates and restarts."""

from collections import deque

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.stream.events import BlockRejected
from sqmon.stream.ingest.track import Anchor, Track
from sqmon.stream.status import Transport
from sqmon.wire import PCM_TYPES, S16, Block

REORDER_SECONDS = (0.3, 2.0)  # least and most audio that may overtake a missing block
LONGEST_FILLED_GAP = 5.0  # after a longer loss a new track begins, which costs no memory
LONGEST_BRIDGED_GAP = 10.0  # under overload, finding the delay again costs more than the memory
TAKEOVER_SECONDS = 2.0  # silence after which a block that does not fit begins a new run
MOST_EARLY_BLOCKS = 512


class Intake:
    """`track` is the role's current track. A restart or a long loss closes it for a new one."""

    def __init__(self, max_jump: float) -> None:
        self.track: Track | None = None
        self.heard = -np.inf  # when audio last came
        self._expects_gap = self._bridges_gap = self._spoilt = False
        self._max_jump = max_jump
        self._next = 0
        self._early: dict[int, Float32Array] = {}
        self._retired: deque[int] = deque(maxlen=8)
        self._received = self._lost = 0.0
        self._duplicates = self._reordered = self.restarts = 0

    def transport(self) -> Transport:
        return Transport(
            self._received, self._lost, self._duplicates, self._reordered, self.restarts
        )

    def accept(self, block: Block, arrived: float) -> BlockRejected | None:
        """Take a block. One with invalid samples is reported, though the rest of it is used."""
        _, rate, position, pcm, pcm_format, run_id, time_ns, end, _ = block
        track = self.track
        if (
            position == self._next
            and track
            and pcm
            and run_id == track.run_id
            and rate == track.sample_rate
            and not (self._early or self._expects_gap or track.closed or end)
        ):  # as nearly every block is
            length, self.heard = block.length, arrived
            track.latest = (position, length, time_ns, arrived)
            if pcm_format == S16:
                track.append_pcm(np.frombuffer(pcm, PCM_TYPES[S16]))
                self._move_on(length)
            else:
                self._append(block.samples())
        elif rejection := self._sort_out(block, arrived):
            return rejection
        if self._spoilt:
            self._spoilt = False
            return BlockRejected("samples", "a sample is NaN, infinite or over a million")
        return None

    def _sort_out(self, block: Block, arrived: float) -> BlockRejected | None:
        track, rate = self.track, block.sample_rate
        stop = block.position + block.length
        jump = (block.position - self._next) / rate
        may_take_over = arrived - self.heard >= TAKEOVER_SECONDS
        if track is None or block.run_id != track.run_id or rate != track.sample_rate:
            if not block.pcm:
                return None
            if block.run_id in self._retired and not may_take_over:
                self._duplicates += 1
                return None
            self._restart(block, arrived)
        elif jump > self._max_jump or (self._next - stop) / rate > LONGEST_FILLED_GAP:
            if may_take_over:
                self._restart(block, arrived)
            elif jump > 0:
                return BlockRejected("position", f"the position jumps {jump:.0f} s ahead")
        elif track.closed and block.pcm and stop > self._next:
            self._restart(block, arrived)
        if block.pcm:
            self._place(block, arrived)
        if block.end and stop >= self._next and jump <= self._max_jump:
            self.close(stop)
        return None

    def close(self, stop: int = 0) -> None:
        """End the track. What is still missing, up to position `stop`, is lost."""
        if self.track and not self.track.closed:
            self.give_up_waiting()
            self._lost += max(stop - self._next, 0) / self.track.sample_rate
            self._next = max(stop, self._next)
            self.track.close()

    def expect_gap(self, *, bridge: bool) -> None:
        """Audio was dropped, so do not wait for it. `bridge` keeps the track over a longer gap."""
        self._expects_gap, self._bridges_gap = True, bridge

    def give_up_waiting(self) -> None:
        while self._early:
            self._skip_gap()

    def renew_track(self) -> None:
        """Go on in a new track, forgetting the audio so far."""
        if old := self.track:
            elapsed = (self._next - old.first_position) / old.sample_rate
            sent = None if old.anchor.sent is None else old.anchor.sent + elapsed
            anchor = Anchor(sent, old.anchor.arrived + elapsed)
            self.track = Track(old.run_id, old.sample_rate, self._next, anchor)
            self.track.closed = old.closed
            old.close()

    def _restart(self, block: Block, arrived: float) -> None:
        self.restarts += self._received > 0
        if self.track:
            self.close()
            if block.run_id != self.track.run_id:
                self._retired.append(self.track.run_id)
        if block.run_id in self._retired:
            self._retired.remove(block.run_id)
        anchor = Anchor(block.time_ns / 1e9 or None, arrived)
        self.track = Track(block.run_id, block.sample_rate, block.position, anchor)
        self._next = block.position

    def _place(self, block: Block, arrived: float) -> None:
        assert self.track
        position, rate, samples = block.position, block.sample_rate, block.samples()
        if position + len(samples) <= self._next or position in self._early:
            self._duplicates += 1
            return
        self.heard = arrived
        self._reordered += position < max(self._early, default=0) < position + 2 * rate
        in_order = position <= self._next
        self._early[position] = samples
        self._drain()
        if in_order:  # the sender goes on from here, so a block far ahead was a stray
            horizon = self._next + LONGEST_FILLED_GAP * rate
            self._early = {at: early for at, early in self._early.items() if at < horizon}
        while self._early and (self._expects_gap or self._is_gap_overdue()):
            self._skip_gap()
        self._expects_gap = self._bridges_gap = False
        if position < self._next:
            self.track.latest = (position, len(samples), block.time_ns, arrived)

    def _is_gap_overdue(self) -> bool:
        """Judge by the amount of audio that waits, so that message size and speed do not count."""
        assert self.track
        rate = self.track.sample_rate
        gap = min(self._early) - self._next
        least, most = REORDER_SECONDS
        waiting = sum(map(len, self._early.values()))
        if len(self._early) > 2:  # more than strays: what was lost between them has passed too
            waiting = max(waiting, max(self._early) - min(self._early))
        allowed = min(max(4 * gap, least * rate), most * rate)
        return waiting >= allowed or len(self._early) > MOST_EARLY_BLOCKS

    def _skip_gap(self) -> None:
        assert self.track
        gap = min(self._early) - self._next
        self._lost += gap / self.track.sample_rate
        self._next += gap
        longest = LONGEST_BRIDGED_GAP if self._bridges_gap else LONGEST_FILLED_GAP
        if gap <= longest * self.track.sample_rate:
            self.track.append_loss(gap)
        else:
            self.renew_track()
        self._drain()

    def _drain(self) -> None:
        while self._early and (position := min(self._early)) <= self._next:
            self._append(self._early.pop(position)[self._next - position :])

    def _append(self, fresh: Float32Array) -> None:
        assert self.track
        self._spoilt |= not self.track.append(fresh)
        self._move_on(len(fresh))

    def _move_on(self, samples: int) -> None:
        assert self.track
        self._next += samples
        self._received += samples / self.track.sample_rate
