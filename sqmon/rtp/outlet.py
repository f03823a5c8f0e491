"""Sends the audio of legs as the roles of one stream."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

import numpy as np

from sqmon.rtp.legs import Leg
from sqmon.rtp.playout import Hole
from sqmon.transport.recording import NANOSECONDS, new_run_id
from sqmon.wire import S16, Block, Metadata, PacketCounts, Role

BLOCK_SECONDS = 1.0  # at most
PATIENCE = 3.5  # seconds that a source waits for its output. A monitor takes 5 for a stall
SAME_END = 1.5  # seconds by which an output may end before its source
HEALING = 0.06  # after a loss, until two decoders agree again
PASSED_ON = 0.05  # seconds between a source's loss and the same loss in the output, beyond the lag
OWN_SOUND = 0.3  # seconds of sound in an output whose source has stopped


class _Feed:
    """One role. A leg that takes another's place goes on from where that one stopped."""

    def __init__(self, leg: Leg, start: float) -> None:
        self.leg, self.sent = leg, start
        self.rate = leg.playout.rate
        self.excused = 0  # of the concealed packets
        self._earlier = PacketCounts()

    @property
    def counts(self) -> PacketCounts:
        now, earlier = self.leg.counts, self._earlier
        return now._replace(
            packets=now.packets + earlier.packets,
            lost=now.lost + earlier.lost,
            concealed=now.concealed + earlier.concealed,
        )

    def follow(self, leg: Leg) -> None:
        if leg is not self.leg:
            self._earlier, self.leg = self.counts, leg

    def read(self, until: float) -> Iterator[tuple[int, bytes]]:
        """Give the position and PCM of what is new, with silence where there is no audio."""
        chunks = [*takewhile(lambda c: c.end > self.sent + 1e-6, reversed(self.leg.chunks))][::-1]
        while True:
            while chunks and chunks[0].end <= self.sent + 1e-6:
                del chunks[0]
            rate = self.rate = chunks[0].rate if chunks else self.leg.playout.rate
            change = next((c.position / c.rate for c in chunks if c.rate != rate), math.inf)
            end = min(
                until, self.sent + BLOCK_SECONDS, max(change, chunks[0].end) if chunks else until
            )
            start, stop = round(self.sent * rate), round(end * rate)
            if stop <= start:
                return
            samples = np.zeros(stop - start, "<i2")
            for position, chunk_rate, audio, _ in chunks:
                if chunk_rate != rate or position >= stop:
                    break
                part = audio[max(start - position, 0) : stop - position]
                samples[max(position - start, 0) :][: len(part)] = part
            self.sent = stop / rate
            yield start, samples.tobytes()


class Outlet:
    """One run of a stream. Its roles share a clock, so the delay between them is the true one.

    An output's lost packets are silence, since a listener hears them. A source's are gaps, which
    are not scored: what the path made of them is not its fault.
    """

    def __init__(self, name: str, start: float, *, alone: bool, epoch: float | None = None) -> None:
        """`alone`: no source is expected. `epoch` is the Unix time at which the clock was 0."""
        self.name = name
        self.lag = 0.0  # of the output, as far as it is known
        self._start, self._alone, self._epoch = start, alone, epoch
        self._origin = math.floor(start) - 1
        self._run_id = new_run_id()
        self._feeds: dict[Role, _Feed] = {}

    @property
    def legs(self) -> Mapping[Role, Leg]:
        return {role: feed.leg for role, feed in self._feeds.items()}

    @property
    def sent(self) -> float:
        return max((feed.sent for feed in self._feeds.values()), default=self._start)

    def follow(self, role: Role, leg: Leg) -> None:
        if role in self._feeds:
            self._feeds[role].follow(leg)
        else:
            self._feeds[role] = _Feed(leg, max(self.sent, leg.playout.begin))
            self._feeds = dict(sorted(self._feeds.items(), key=lambda f: f[0] is Role.PROCESSED))

    def drain(self, role: Role) -> Iterator[tuple[str, Block]]:
        """Give the rest of a role's leg, before another takes its place."""
        until = {each: feed.sent for each, feed in self._feeds.items()}
        return self._send(until | {role: self._feeds[role].leg.playout.end})

    def is_orphaned(self, role: Role, now: float) -> bool:
        """Whether a source has stopped while the output sounds, as when a call is put on hold."""
        source, output = self._feeds[role].leg, self._feeds.get(Role.PROCESSED)
        end = source.playout.end
        if output is None or source.playout.pausing or source.known_until(now) <= end:
            return False
        since = max(end + self.lag + OWN_SOUND, self._feeds[role].sent)
        return output.leg.envelope.loudness(since, output.leg.playout.end) >= OWN_SOUND

    def pump(self, now: float) -> Iterator[tuple[str, Block]]:
        """Give the blocks that are known by now."""
        until = {role: feed.leg.known_until(now) for role, feed in self._feeds.items()}
        output = self._feeds.get(Role.PROCESSED)
        if output and len(until) > 1:
            playout = output.leg.playout
            if not playout.pausing:  # it may never come, which is not the same as silence
                until[Role.PROCESSED] = playout.end
            for role in until.keys() - {Role.PROCESSED}:
                if self.is_orphaned(role, now):
                    until[role] = self._feeds[role].leg.playout.end
                # It may be about to end, or to be replaced.
                if max(until[role], now - playout.transit) < until[Role.PROCESSED] + PATIENCE:
                    until[role] = min(until[role], until[Role.PROCESSED] - self.lag)
        return self._send(until)

    def finish(self, *, expected: bool) -> Iterator[tuple[str, Block]]:
        """End the run. Unless that is `expected`, an output that ends early has failed."""
        until = {role: _last_moment(feed.leg) for role, feed in self._feeds.items()}
        if (end := until.get(Role.PROCESSED)) is not None:
            for role in until.keys() - {Role.PROCESSED}:
                if expected or until[role] < end + SAME_END:
                    until[role] = min(until[role], end - self.lag)
        yield from self._send(until)
        for role, feed in self._feeds.items():
            yield self.name, self._block(role, round(feed.sent * feed.rate), b"", end=True)

    def _send(self, until: Mapping[Role, float]) -> Iterator[tuple[str, Block]]:
        output = self._feeds.get(Role.PROCESSED)
        for role, feed in self._feeds.items():
            gaps: list[tuple[float, float]] = []
            if feed is not output:
                gaps = self._unknown(feed, output)
            elif len(self._feeds) > 1:
                feed.excused += self._passed_on(feed, until[role])
            for position, pcm in feed.read(until[role]):
                for start, stop in _between(gaps, feed.rate, position, position + len(pcm) // 2):
                    piece = pcm[2 * (start - position) : 2 * (stop - position)]
                    yield self.name, self._block(role, start, piece)

    def _unknown(self, source: _Feed, output: _Feed | None) -> list[tuple[float, float]]:
        """A key press is a tone on one side of a gateway, and an event on the other."""
        spans = [(hole.start, hole.stop + HEALING) for hole in source.leg.playout.holes]
        if output:
            holes = (hole for hole in output.leg.playout.holes if not hole.packets)
            spans += [(hole.start - self.lag, hole.stop - self.lag) for hole in holes]
        return sorted(span for span in spans if span[1] > source.sent)

    def _passed_on(self, output: _Feed, until: float) -> int:
        """Count the output's newly lost packets that a source had lost already."""
        new = [
            hole for hole in output.leg.playout.holes if output.sent <= hole.start + 1e-6 < until
        ]
        sources = (feed for feed in self._feeds.values() if feed is not output)
        earlier = [hole for feed in sources for hole in feed.leg.playout.holes] if new else []
        return sum(min(hole.packets, _packets_near(hole, earlier, self.lag)) for hole in new)

    def _block(self, role: Role, position: int, pcm: bytes, *, end: bool = False) -> Block:
        feed = self._feeds[role]
        labels = self._feeds.get(Role.PROCESSED, feed).leg.labels
        if reference := self._feeds.get(Role.REFERENCE):
            labels["reference_ssrc"] = f"{reference.leg.ssrc:08x}"
        counts = feed.counts
        counts = counts._replace(concealed=counts.concealed - feed.excused)
        metadata = Metadata(labels, False, self._alone and len(self._feeds) == 1, counts)
        time_ns = 0
        if self._epoch is not None:
            sent = self._epoch + position / feed.rate + feed.leg.playout.transit
            time_ns = round(sent * NANOSECONDS)
        position -= self._origin * feed.rate
        return Block(role, feed.rate, position, pcm, S16, self._run_id, time_ns, end, metadata)


def _last_moment(leg: Leg) -> float:
    playout = leg.playout
    return max(playout.end, leg.heard - playout.transit) if playout.pausing else playout.end


def _packets_near(hole: Hole, earlier: Iterable[Hole], lag: float) -> int:
    start, stop = hole.start - lag - PASSED_ON, hole.stop - lag + PASSED_ON
    return sum(each.packets for each in earlier if each.start < stop and each.stop > start)


def _between(
    gaps: Sequence[tuple[float, float]], rate: int, start: int, stop: int
) -> Iterator[tuple[int, int]]:
    """Give the runs of samples from `start` to `stop` that no gap covers."""
    for gap_start, gap_stop in gaps:
        if (end := min(round(gap_start * rate), stop)) > start:
            yield start, end
        start = max(start, round(gap_stop * rate))
    if stop > start:
        yield start, stop
