"""Streams whose roles are known by the ports that their RTP comes to."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from sqmon.rtp.datagrams import MALFORMED, Datagram, Endpoint, Flow, endpoint_text
from sqmon.rtp.formats import PayloadFormat
from sqmon.rtp.legs import Leg
from sqmon.rtp.outlet import Outlet
from sqmon.rtp.packet import is_other_protocol
from sqmon.rtp.table import LegTable
from sqmon.wire import Block, Role

TAKEOVER_SECONDS = 0.3  # of silence, after which another sender to the port is listened to
FORGET_SECONDS = 5.0  # the same, after which a sender that is not listened to is forgotten
SECOND_SENDER = "a second RTP stream comes to a port that has one, and is passed over"


def warm_up() -> None:
    """Compile or load the kernels, for which a port's packets could not wait."""
    port = bytes(4), 1
    named = {96: PayloadFormat("opus", 48000)}
    streams = PortStreams({port: ("", Role.PROCESSED)}, named, Counter(), 1.0, 0.0)
    for number, payload_type in enumerate((0, 0, 9, 96)):
        header = struct.pack("!BBHII", 0x80, payload_type, number, 160 * number, 1)
        streams.take(0.0, (port, port), header + bytes(160))
    list(streams.advance(2.0))


class PortStreams:
    """A stream ends when no packet has come for `timeout` seconds.

    `epoch` is the Unix time at which the caller's clock was 0.
    """

    def __init__(
        self,
        routes: Mapping[Endpoint, tuple[str, Role]],
        named: Mapping[int, PayloadFormat],
        skipped: Counter[str],
        timeout: float,
        epoch: float,
    ) -> None:
        self._table = LegTable(named, skipped, {}, self._count_stray)
        self._routes, self._timeout, self._epoch = routes, timeout, epoch
        self._with_source = {name for name, role in routes.values() if role is not Role.PROCESSED}
        self._outlets: dict[str, Outlet] = {}

    def take(self, arrived: float, flow: Flow, data: bytes) -> None:
        self._table.backlog.add(arrived, flow, data)
        if self._table.backlog.is_full:
            self._table.sort()

    def _count_stray(self, datagram: Datagram) -> None:
        """Only RTP should come to these ports, even from a sender that has no leg."""
        if datagram.flow not in self._table.flows and not is_other_protocol(datagram.payload):
            self._table.skipped[MALFORMED] += 1

    def advance(self, now: float) -> Iterator[tuple[str, Block]]:
        self._table.sort()
        legs = list(self._table.legs.values())
        by_port: defaultdict[Endpoint, list[Leg]] = defaultdict(list)
        for leg in legs:
            leg.play(now)
            if leg.is_audio and leg.playout.has_begun and now - leg.heard < self._timeout:
                by_port[leg.destination].append(leg)
            elif leg.playout.problem and now - leg.heard < TAKEOVER_SECONDS:
                where = endpoint_text(leg.destination)
                self._table.skipped[f"RTP to {where} is left out: {leg.playout.problem}"] += 1
        for port, senders in by_port.items():
            yield from self._listen(*self._routes[port], senders, now)
        for name, outlet in list(self._outlets.items()):
            if any(
                leg.is_audio and now - leg.heard < self._timeout for leg in outlet.legs.values()
            ):
                yield from outlet.pump(now)
            else:
                yield from self._outlets.pop(name).finish(expected=False)
        heard = {leg for outlet in self._outlets.values() for leg in outlet.legs.values()}
        for leg in legs:
            leg.forget_old_audio(now)
            if leg not in heard and now - leg.heard >= min(FORGET_SECONDS, self._timeout):
                self._table.remove(leg)

    def _listen(
        self, name: str, role: Role, senders: list[Leg], now: float
    ) -> Iterator[tuple[str, Block]]:
        outlet = self._outlets.get(name)
        current = outlet.legs.get(role) if outlet else None
        latest = max(senders, key=lambda leg: leg.heard)
        if current in senders and latest.heard - current.heard < TAKEOVER_SECONDS:
            if sum(now - leg.heard < TAKEOVER_SECONDS for leg in senders) > 1:
                self._table.skipped[SECOND_SENDER] += now - senders[-1].start > 1
            return
        if outlet is None:
            alone = name not in self._with_source
            outlet = Outlet(name, latest.playout.begin, alone=alone, epoch=self._epoch)
            self._outlets[name] = outlet
        elif current:
            yield from outlet.drain(role)
        outlet.follow(role, latest)
