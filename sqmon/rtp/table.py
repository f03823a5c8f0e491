"""Sorts datagrams into legs."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sqmon.rtp.datagrams import MALFORMED, Backlog, Datagram, Datagrams, Endpoint, Flow
from sqmon.rtp.formats import STATIC_TYPES, PayloadFormat
from sqmon.rtp.legs import HISTORY_SECONDS, Leg
from sqmon.rtp.packet import NOT_RTP, SSRC_BYTES, Packets, is_other_protocol, parse_packets
from sqmon.rtp.sip import Media

MOST_LEGS = 4000
TOO_MANY = f"packets were skipped, since no more than {MOST_LEGS} streams are followed at once"
MOST_ON_PROBATION = 10_000
PROBATION_PACKETS, PROBATION_STEP = 3, 16  # other protocols pass for RTP, but do not count up
PROBATION_BYTES = 8192


class _Tried(NamedTuple):
    serial: int
    arrived: float
    sequence: int
    packet: Packets


class LegTable:
    """`named` are the payload types that the user has named. SDP comes before them.

    Datagrams wait in `backlog` until `sort`. `on_other` is told of those that are not RTP.
    """

    def __init__(
        self,
        named: Mapping[int, PayloadFormat],
        skipped: Counter[str],
        media: Mapping[Endpoint, Media],
        on_other: Callable[[Datagram], None],
    ) -> None:
        self.backlog = Backlog()
        self.skipped = skipped
        self.flows: dict[Flow, dict[int, Leg]] = {}  # by SSRC, the oldest first
        self.legs: dict[bytes, Leg] = {}  # by the key of their packets
        self._keys: dict[Leg, bytes] = {}
        self._formats = {**STATIC_TYPES, **named}
        self._media, self._on_other = media, on_other
        self._probation: dict[bytes, list[_Tried]] = {}
        self._sorted = 0  # datagrams so far

    def sort(self) -> None:
        """Give each leg all its packets of the backlog at once."""
        datagrams = self.backlog.take()
        if not len(datagrams.rows):
            return
        (rows, data), keys = parse_packets(datagrams)
        order = np.argsort(keys, kind="stable")
        rows, keys = rows.take(order), keys.take(order)
        starts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist()]
        spans = pairwise([*starts, len(rows)])
        strangers: list[tuple[int, bytes, int, int]] = []
        for key, (start, stop) in zip(keys.take(starts).tolist(), spans, strict=True):
            if leg := self.legs.get(key):
                leg.add(Packets(rows[start:stop], data))
            else:
                indexes = enumerate(order[start:stop].tolist(), start)
                strangers += [(index, key, at, stop) for at, index in indexes]
        # In order of arrival, since a new leg belongs to the call that SIP has named by then.
        for index, key, at, stop in sorted(strangers):
            if key not in self.legs:
                self._meet(datagrams, index, key, Packets(rows[at:stop], data))
        self._sorted += len(rows)

    def remove(self, leg: Leg) -> None:
        del self.legs[self._keys.pop(leg)], self.flows[leg.flow][leg.ssrc]
        if not self.flows[leg.flow]:
            del self.flows[leg.flow]

    def _meet(self, datagrams: Datagrams, index: int, key: bytes, rest: Packets) -> None:
        """Take a datagram of no leg. `rest` is its packet, and the later ones with its key."""
        datagram = datagrams.pick(index)
        if rest.rows["payload_type"][0] == NOT_RTP:
            if datagram.flow in self.flows and not is_other_protocol(datagram.payload):
                self.skipped[MALFORMED] += 1
            self._on_other(datagram)
        elif len(datagram.payload) <= PROBATION_BYTES or not datagram.whole:
            sequence = rest.rows["number"].item(0)
            new = _Tried(self._sorted + index, datagram.time, sequence, rest.detached(0))
            if tried := self._try(key, new):
                self._admit(key, datagram.flow, tried, rest)

    def _try(self, key: bytes, new: _Tried) -> list[_Tried] | None:
        """Return the packets with this key, once they have shown themselves to be RTP."""
        tried = self._probation.pop(key, [])
        steps = {(new.sequence - each.sequence + 0x8000) % 0x10000 - 0x8000 for each in tried}
        if any(abs(step) > PROBATION_STEP for step in steps) or len(tried) > PROBATION_STEP:
            tried = []
        tried = [*(each for each in tried if new.arrived - each.arrived < HISTORY_SECONDS), new]
        if len({each.sequence for each in tried}) >= PROBATION_PACKETS:
            return tried
        self._probation[key] = tried
        if len(self._probation) > MOST_ON_PROBATION:
            del self._probation[next(iter(self._probation))]
        return None

    def _admit(self, key: bytes, flow: Flow, tried: list[_Tried], rest: Packets) -> None:
        if len(self.legs) >= MOST_LEGS:
            self.skipped[TOO_MANY] += len(tried)
            return
        first, ssrc = tried[0], int.from_bytes(key[:SSRC_BYTES])
        leg = Leg(first.serial, flow, ssrc, first.arrived, self._formats, self.skipped)
        self.legs[key], self._keys[leg] = leg, key
        self.flows.setdefault(flow, {})[ssrc] = leg
        leg.describe(self._media)
        for each in tried[:-1]:
            leg.add(each.packet)
        leg.add(rest)
