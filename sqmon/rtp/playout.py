"""Puts one stream's audio on the clock that all streams share."""

from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sqmon.dsp.jit import brief_kernel
from sqmon.rtp.codecs import Decoder, PayloadCheck, Pcm, open_decoder
from sqmon.rtp.datagrams import MALFORMED
from sqmon.rtp.formats import EVENTS, PayloadFormat
from sqmon.rtp.octets import Records
from sqmon.rtp.packet import CUT, Packets, ticks_between
from sqmon.rtp.reorder import MOST_WAITING, ReorderBuffer, Run

REORDER_SECONDS = 0.3  # the least that a packet waits for those that it has overtaken
TOO_FAST = "packets came too fast for their stream's buffer, and were dropped"
FOREIGN_PACKETS = 8
FIRST_PACKETS, FIRST_SECONDS = 25, 1.5  # either is enough to tell encryption by
JUMP_SECONDS = 0.2  # by which a gap in the timestamps may differ from the gap in arrivals
STOPPED_CLOCK_SECONDS = 1.0  # the same, where the timestamps have no gap
LONGEST_GAP = 30.0  # that is believed of timestamps alone
FIRST_JITTER = 0.1
EVENT_MARGIN = 0.15
AHEAD_PACKETS, AHEAD_SECONDS = 200, 5.0  # that tell when an earlier packet was due
_EVENT_BYTES, _OPUS_DTX_BYTES = 4, 2
_UNNAMED_EVENTS = PayloadFormat(EVENTS)


class Chunk(NamedTuple):
    position: int  # in samples of the shared clock
    rate: int
    samples: Pcm
    end: float  # in seconds


class Hole(NamedTuple):
    """Seconds in which the audio is not known: `packets` are missing, or none for a key press."""

    start: float
    stop: float
    packets: int


class Playout:
    """Timestamps place the audio. Where they jump or stand still, the time of arrival does.

    `problem` says why the latest packets cannot be decoded.
    """

    def __init__(self, start: float, skipped: Counter[str]) -> None:
        self.codec = ""
        self.rate = 8000
        self.begin = self.end = start  # of the audio so far
        self.transit = 0.0  # from a packet's place on the clock to its arrival; it follows drift
        self.pausing = False  # the sender has said that it has nothing to send
        self.problem: str | None = None
        self.concealed = 0
        self.holes: deque[Hole] = deque(maxlen=MOST_WAITING)
        self._start, self._skipped = start, skipped
        self._waiting = ReorderBuffer()
        self._decoder: Decoder | None = None
        self._timestamp: int | None = None  # at `end`
        self._position = self._ticks = self._missing = self._foreign = 0
        self._check = PayloadCheck()

    @property
    def has_begun(self) -> bool:
        return self._waiting.has_begun

    def add(self, packets: Packets) -> None:
        if dropped := self._waiting.add(packets):
            self._skipped[TOO_FAST] += dropped

    def play(self, now: float, formats: Mapping[int, PayloadFormat], srtp: bool) -> list[Chunk]:
        """Decode the packets that have waited long enough."""
        waiting = self._waiting
        is_early = len(waiting.rows) < FIRST_PACKETS and now < self._start + FIRST_SECONDS
        if is_early and not waiting.has_begun:
            return []
        chunks: list[Chunk] = []
        audio: list[Records] = []  # of one format
        coding = None
        for run in waiting.release(now - REORDER_SECONDS):
            self.concealed += run.missing
            if not (found := self._audio_format(run, formats, srtp)):
                self._missing += run.missing
                continue
            if found is not coding and coding:
                chunks += self._decode(coding, audio)
                audio = []
            coding = found
            if self._missing:
                run.rows["missing"][0] += self._missing
            audio.append(run.rows)
            self._missing = self._foreign = 0
            self.pausing = False
        if coding:
            chunks += self._decode(coding, audio)
        return chunks

    def _audio_format(
        self, run: Run, formats: Mapping[int, PayloadFormat], srtp: bool
    ) -> PayloadFormat | None:
        """Return the format of audio that can be decoded, and take note of any other packets."""
        size, number = run.size, run.payload_type
        coding = formats.get(number) or (_UNNAMED_EVENTS if size == _EVENT_BYTES else None)
        if coding and coding.decodable and not srtp:
            if size > (_OPUS_DTX_BYTES if coding.name == "opus" else 0):
                return coding
        elif number == CUT:
            why = "the capture kept only the start of each packet. Use tcpdump -s 0"
            self._refuse(run, "", why)
        elif coding is None:
            if size:
                self._refuse(run, f"PT {number}", f"the codec of payload type {number} is unknown")
        elif not coding.is_pause:
            why = "it is encrypted (SRTP)" if srtp else f"the codec {coding.name} is not supported"
            self._refuse(run, coding.name, why)
        elif coding.name == EVENTS:
            for at in (run.rows["arrived"] - self.transit).tolist():
                self.holes.append(Hole(at - EVENT_MARGIN, at + EVENT_MARGIN, 0))
        self.pausing = True
        return None

    def _refuse(self, run: Run, codec: str, problem: str) -> None:
        """A few packets of another type among the audio are keep-alives, or comfort noise."""
        self._foreign += len(run.rows)
        if self._foreign >= FOREIGN_PACKETS:
            self.codec, self.problem = codec or self.codec, problem

    def _decode(self, coding: PayloadFormat, runs: list[Records]) -> list[Chunk]:
        decoder = self._decoder
        if decoder is None or decoder.coding != coding:
            if decoder is None or decoder.coding.clock != coding.clock:
                self._timestamp = None
            decoder = self._decoder = open_decoder(coding)
        rows, data = runs[0] if len(runs) == 1 else np.concatenate(runs), self._waiting.data
        packets = Packets(rows, data)
        decoder.measure(packets)
        self.codec = coding.name
        fits = self._check.fits(coding, packets)
        self.problem = None if fits else f"it is encrypted (SRTP), or is not {coding.name}"
        if not fits:
            return []
        if decoder.rate != self.rate or not self._position:
            self.rate, self._position = decoder.rate, round(self.end * decoder.rate)
        chunks, transit = [], np.inf
        while len(rows):
            broken, count, ticks, last_ticks, timestamp, due = _stretch(rows, coding.clock)
            self._count_broken(broken)
            if not count:
                break
            self._seek(rows[broken:] if broken else rows, broken, coding.clock)
            samples = decoder.decode(Packets(rows[broken : broken + count], data))
            at, rows = self._position, rows[broken + count :]
            self._position += ticks * (self.rate // coding.clock)
            self._timestamp, self._ticks = timestamp, last_ticks
            transit = min(transit, due - at / self.rate)
            chunks.append(Chunk(at, self.rate, samples, self._position / self.rate))
        self._count_broken(decoder.failures)
        decoder.failures = 0
        if chunks:
            self.begin = min(self.begin, chunks[0].position / self.rate)
            self.end, self.transit = self._position / self.rate, transit
        return chunks

    def _count_broken(self, packets: int) -> None:
        if packets:
            self.concealed += packets
            self._skipped[MALFORMED] += packets

    def _seek(self, rest: Records, broken: int, clock: int) -> None:
        """Move to where the first of these packets belongs. It follows so many broken ones."""
        arrived, _, _, timestamp, _, _, missing, ticks = rest.item(0)
        missing += broken
        end = self._position / self.rate
        by_arrival = arrived - self.transit - end
        if self._timestamp is None:
            gap = max(self._on_time(rest, clock) - arrived, -FIRST_JITTER) + by_arrival
            gap = gap if self._ticks == 0 or gap > JUMP_SECONDS else 0.0
        else:
            gap = ticks_between(self._timestamp, timestamp) / clock
            if not missing and abs(gap) < ticks / clock / 2:
                gap = 0.0  # some senders stamp by a clock, and not by counting samples
            slack = JUMP_SECONDS if gap else STOPPED_CLOCK_SECONDS
            if abs(by_arrival - gap) > slack:
                by_arrival += self._on_time(rest, clock) - arrived
            # A replay that is faster than real time keeps arriving ahead of its place.
            hurried = arrived - end < -FIRST_JITTER - 0.01 * (end - self._start)
            longest = LONGEST_GAP if hurried else missing * max(ticks, self._ticks) / clock
            if by_arrival - gap > slack or gap > max(by_arrival + slack, longest):
                gap = by_arrival
            gap = max(gap, 0.0)
        if missing and gap > 0:
            lost = min(gap, missing * max(ticks, self._ticks) / clock)
            self.holes.append(Hole(end, end + lost, missing))
        self._position += round(gap * self.rate)

    def _on_time(self, rest: Records, clock: int) -> float:
        """When the first packet was due, by the promptest of those behind it. A stall holds all."""
        return min(_due(rest, later, clock) for later in (rest, self._waiting.rows))


@brief_kernel
def _due(rest: Records, later: Records, clock: int) -> float:
    first, due = rest[0], np.inf
    for packet in later[:AHEAD_PACKETS]:
        ahead = ticks_between(first.timestamp, packet.timestamp) / clock
        if packet.payload_type == first.payload_type and 0 <= ahead < AHEAD_SECONDS:
            due = min(due, packet.arrived - ahead)
    return due


@brief_kernel
def _stretch(packets: Records, clock: int) -> tuple[int, int, int, int, int, float]:
    """Pass over broken packets, and find those after them whose timestamps leave no gap.

    Return the counts of both, the ticks of the stretch and of its last packet, the timestamp at
    its end, and when its start was due by the promptest packet.
    """
    broken = count = ticks = last_ticks = timestamp = 0
    due = np.inf
    for packet in packets:
        if count and (not packet.ticks or packet.timestamp != timestamp):
            break
        if not packet.ticks:
            broken += 1
            continue
        due = min(due, packet.arrived - ticks / clock)
        count, ticks, last_ticks = count + 1, ticks + packet.ticks, packet.ticks
        timestamp = (packet.timestamp + packet.ticks) & 0xFFFF_FFFF
    return broken, count, ticks, last_ticks, timestamp, due
