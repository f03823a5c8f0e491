"""UDP datagrams in batches, so that Python need not look at each."""

import struct
from ipaddress import ip_address
from typing import NamedTuple

import numpy as np

from sqmon.rtp.octets import Octets, Records, octets

MALFORMED = "malformed packets were skipped"
MOST_HELD_BYTES = 16 << 20

Endpoint = tuple[bytes, int]  # a packed address, and a port
Flow = tuple[Endpoint, Endpoint]  # from, and to

# A flow's bytes are two addresses with room for IPv6, two ports, and the length of an address.
HOST_BYTES, PORTS_AT, HOST_LENGTH_AT, FLOW_BYTES = 16, 32, 36, 37
_FLOW = struct.Struct("!16s16sHHB")
_ROW = struct.Struct(f"=dqq?{FLOW_BYTES}s2x")
DATAGRAM = np.dtype(
    [
        ("time", "f8"),
        ("start", "i8"),
        ("stop", "i8"),
        ("whole", "?"),  # the capture kept all of it
        ("flow", "u1", FLOW_BYTES),
    ],
    align=True,
)


def endpoint_text(endpoint: Endpoint) -> str:
    host, port = endpoint
    return f"{ip_address(host)}:{port}" if len(host) == 4 else f"[{ip_address(host)}]:{port}"


class Datagram(NamedTuple):
    time: float
    flow: Flow
    payload: bytes
    whole: bool = True


class Datagrams(NamedTuple):
    rows: Records  # of `DATAGRAM`, each with a span of `data` for its payload
    data: Octets

    def pick(self, index: int) -> Datagram:
        time, start, stop, whole, flow = _ROW.unpack(self.rows[index].tobytes())
        source, destination, source_port, port, size = _FLOW.unpack(flow)
        ends = (source[:size], source_port), (destination[:size], port)
        return Datagram(time, ends, self.data[start:stop].tobytes(), whole)


class Backlog:
    """Gathers datagrams until there are many of each stream."""

    def __init__(self) -> None:
        self._rows, self._data = bytearray(), bytearray()

    @property
    def is_full(self) -> bool:
        return len(self._rows) + len(self._data) >= MOST_HELD_BYTES

    def add(self, time: float, flow: Flow, payload: bytes, whole: bool = True) -> None:
        (source, source_port), (destination, port) = flow
        packed, start = (
            _FLOW.pack(source, destination, source_port, port, len(source)),
            len(self._data),
        )
        self._rows += _ROW.pack(time, start, start + len(payload), whole, packed)
        self._data += payload

    def extend(self, rows: Records, data: Octets) -> None:
        if len(rows):
            first, last = rows["start"].min(), rows["stop"].max()
            moved = np.frombuffer(bytearray(rows.view(np.uint8)), DATAGRAM)
            for edge in ("start", "stop"):
                moved[edge] += len(self._data) - first
            self._rows += moved.view(np.uint8).data
            self._data += data[first:last].data

    def take(self) -> Datagrams:
        taken = Datagrams(np.frombuffer(self._rows, DATAGRAM), octets(self._data))
        self._rows, self._data = bytearray(), bytearray()
        return taken
