"""A leg: an RTP stream with one source, destination and SSRC."""

import math
from collections import Counter, deque
from collections.abc import Mapping

import numpy as np

from sqmon.rtp.datagrams import Endpoint, Flow, endpoint_text
from sqmon.rtp.envelope import Envelope
from sqmon.rtp.formats import COMFORT_NOISE, PayloadFormat
from sqmon.rtp.packet import CUT, Packets
from sqmon.rtp.playout import Chunk, Playout
from sqmon.rtp.reception import Reception
from sqmon.rtp.sip import Call, Description, Media
from sqmon.wire import PacketCounts

HISTORY_SECONDS = 8.0
SILENT_AFTER = 2.0  # seconds with no packet, after which none is expected for that time


class Leg:
    """`chunks` is its recent audio. `sender` and `receiver` are what SDP says of its ends."""

    def __init__(
        self,
        serial: int,
        flow: Flow,
        ssrc: int,
        start: float,
        named: Mapping[int, PayloadFormat],
        skipped: Counter[str],
    ) -> None:
        self.serial, self.flow, self.ssrc = serial, flow, ssrc
        self.source, self.destination = flow
        self.start = self.heard = start
        self.reception = Reception()
        self.playout = Playout(start, skipped)
        self.envelope = Envelope(start, self.playout.holes)
        self.chunks: deque[Chunk] = deque()
        self.call: Call | None = None
        self.sender: Media | None = None
        self.receiver: Media | None = None
        self._named = named
        self._adopt([])
        self._addresses = endpoint_text(self.source), endpoint_text(self.destination)

    @property
    def kind(self) -> str:
        media = self.receiver or self.sender
        return media.description.kind if media else "audio"

    @property
    def is_audio(self) -> bool:
        """Whether it is audio that can be decoded."""
        return self.playout.problem is None and self.kind == "audio"

    @property
    def counts(self) -> PacketCounts:
        reception = self.reception
        return PacketCounts(
            reception.packets, reception.lost, reception.jitter, self.playout.concealed
        )

    @property
    def labels(self) -> dict[str, str]:
        source, destination = self._addresses
        return {
            **({"call_id": self.call.id} if self.call else {}),
            "codec": self.playout.codec or COMFORT_NOISE,
            "source": source,
            "destination": destination,
            "ssrc": f"{self.ssrc:08x}",
        }

    def add(self, packets: Packets) -> None:
        self.heard = self.reception.take(packets.rows, self._clocks)
        self.playout.add(packets)

    def describe(self, media: Mapping[Endpoint, Media]) -> None:
        """Look its ends up. Behind a NAT only one is known, and a server's port may be shared."""
        ends = [media.get(self.destination), media.get(self.source)]
        if self.call is None and (known := [end for end in ends if end]):
            self.call = min(known, key=lambda end: (end.contested, end.call.ended)).call
        receiver, sender = (end if end and end.call is self.call else None for end in ends)
        self.receiver, self.sender = receiver or self.receiver, sender or self.sender
        described = [end.description for end in (self.sender, self.receiver) if end]
        if described != self._described:
            self._adopt(described)

    def _adopt(self, described: list[Description]) -> None:
        self._described, self._formats = described, dict(self._named)
        for description in described:
            self._formats |= description.formats
        self._srtp = bool(described) and all(each.encrypted for each in described)
        self._clocks = np.zeros(CUT + 1, np.int32)
        for number, coding in self._formats.items():
            self._clocks[number] = 0 if coding.is_pause else coding.clock

    def play(self, now: float = math.inf) -> None:
        chunks = self.playout.play(now, self._formats, self._srtp)
        self.chunks += chunks
        self.envelope.add(chunks)

    def known_until(self, now: float) -> float:
        """Up to where its audio is known, if no packets means silence."""
        return max(self.playout.end, now - self.playout.transit - SILENT_AFTER)

    def forget_old_audio(self, now: float) -> None:
        oldest, holes = self.known_until(now) - HISTORY_SECONDS, self.playout.holes
        while self.chunks and self.chunks[0].end < oldest:
            self.chunks.popleft()
        while holes and holes[0].stop < oldest:
            holes.popleft()
