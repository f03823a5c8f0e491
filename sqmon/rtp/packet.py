"""RTP packets in batches: their headers and their payloads. Reference: RFC 3550."""

from typing import Any, NamedTuple

import numpy as np

from sqmon.dsp.jit import brief_kernel, inner_kernel
from sqmon.rtp.datagrams import FLOW_BYTES, Datagrams
from sqmon.rtp.octets import Octets, Records, copy_into, read8, read16, read32

CUT = 128  # in place of a payload type: the capture kept only the header
NOT_RTP = -1  # the same: it is another protocol, or malformed
SSRC_BYTES, _HEADER_BYTES = 4, 12
PACKET = np.dtype(
    [
        ("arrived", "f8"),
        ("start", "i8"),
        ("stop", "i8"),
        ("timestamp", "i8"),
        ("number", "i8"),  # its sequence number, and then its place in the stream
        ("payload_type", "i8"),
        ("missing", "i8"),  # just before it, once it is played
        ("ticks", "i8"),  # that it lasts, once its codec is known; 0 if it is malformed
    ]
)


class Packets(NamedTuple):
    rows: Records  # of `PACKET`, each with a span of `data` for its payload
    data: Octets

    def payloads(self) -> list[bytes]:
        spans = zip(self.rows["start"].tolist(), self.rows["stop"].tolist(), strict=True)
        return [self.data[start:stop].tobytes() for start, stop in spans]

    def joined(self) -> Octets:
        return _join(self.rows, self.data)

    def detached(self, index: int) -> "Packets":
        """One packet, which does not keep the batch in memory."""
        row = self.rows[index : index + 1].copy()
        data = _join(row, self.data)
        row["start"], row["stop"] = 0, len(data)
        return Packets(row, data)


def is_other_protocol(data: bytes) -> bool:
    """Tell what shares a port with RTP: keep-alives, STUN, ZRTP, DTLS, TURN and RTCP."""
    return len(data) < 2 or data[0] < 80 or (data[0] >> 6 == 2 and 192 <= data[1] < 224)


def parse_packets(datagrams: Datagrams) -> tuple[Packets, Records]:
    """Return a packet for each datagram, and its stream's key: the SSRC and the flow, or zeros."""
    rows, data = datagrams
    packets = np.zeros(len(rows), PACKET)
    keys = np.zeros((len(rows), SSRC_BYTES + FLOW_BYTES), np.uint8)
    _parse(rows, data, packets, keys)
    return Packets(packets, data), keys.view(f"V{keys.shape[1]}")[:, 0]


@brief_kernel
def ticks_between(earlier: int, later: int) -> int:
    """The difference of two timestamps, across a wrap-around."""
    return ((later - earlier + 0x8000_0000) & 0xFFFF_FFFF) - 0x8000_0000


@brief_kernel
def _parse(datagrams: Records, data: Octets, packets: Records, keys: Octets) -> None:
    for index in range(len(datagrams)):
        datagram, packet = datagrams[index], packets[index]
        content = data[datagram.start : datagram.stop]
        if _read_header(content, datagram.whole, packet):
            packet.arrived = datagram.time
            packet.start += datagram.start
            packet.stop += datagram.start
            copy_into(keys[index], content[_HEADER_BYTES - SSRC_BYTES : _HEADER_BYTES])
            copy_into(keys[index, SSRC_BYTES:], datagram.flow)
        else:
            packet.payload_type = NOT_RTP


@inner_kernel
def _read_header(data: Octets, whole: bool, packet: Any) -> bool:
    if len(data) < _HEADER_BYTES:
        return False
    first, second = read8(data, 0), read8(data, 1)
    if first >> 6 != 2 or 192 <= second < 224:
        return False
    packet.number, packet.timestamp = read16(data, 2), read32(data, 4)
    if not whole:  # its extension and padding may be gone
        packet.payload_type = CUT
        return True
    start, stop = _HEADER_BYTES + 4 * (first & 15), len(data)
    if first & 0x10:
        if start + 4 > stop:
            return False
        start += 4 + 4 * read16(data, start + 2)
    if first & 0x20:
        stop -= read8(data, stop - 1)
    packet.payload_type, packet.start, packet.stop = second & 0x7F, start, stop
    return start <= stop


@inner_kernel
def payload_bytes(packets: Records) -> int:
    size = 0
    for packet in packets:
        size += packet.stop - packet.start
    return size


@brief_kernel
def _join(packets: Records, data: Octets) -> Octets:
    joined, at = np.empty(payload_bytes(packets), np.uint8), 0
    for packet in packets:
        copy_into(joined[at:], data[packet.start : packet.stop])
        at += packet.stop - packet.start
    return joined
