"""From captured frames to UDP datagrams.

The headers are read by hand, since dpkt's objects would cost more than scoring the audio does.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sqmon.dsp.jit import brief_kernel, inner_kernel
from sqmon.rtp.capture import Frames
from sqmon.rtp.datagrams import (
    DATAGRAM,
    HOST_BYTES,
    HOST_LENGTH_AT,
    MALFORMED,
    PORTS_AT,
    Datagrams,
)
from sqmon.rtp.octets import Octets, Records, copy_into, octets, read8, read16, read32

MOST_FRAGMENTED, MOST_FRAGMENTS = 256, 64
FRAGMENT_SECONDS = 5.0

# A link type, where its EtherType is (-1 if it has none), and where its payload starts.
_LINKS = (
    (1, 12, 14),  # Ethernet
    (113, 14, 16),  # Linux cooked
    (276, 0, 20),  # Linux cooked, version 2
    *((link_type, -1, 4) for link_type in (0, 108)),  # BSD loopback
    *((link_type, -1, 0) for link_type in (12, 101, 228, 229)),  # bare IP
)
_VLAN_TAGS, _IP_TYPES = (0x8100, 0x88A8, 0x9100), (0x0800, 0x86DD)
_UDP, _IPV6_FRAGMENT, _IPV6_OPTIONS = 17, 44, (0, 43, 60)
_FOUND, _OTHER, _BROKEN, _UNKNOWN_LINK, _FRAGMENT = range(5)  # what a frame turns out to be
# `end` is where the IP header says that the packet ends.
_IP = np.dtype([(name, "i8") for name in ("outcome", "end", "identity", "offset", "more")])


class _Fragments:
    """Joins fragmented datagrams. An INVITE is often too large for one frame."""

    def __init__(self) -> None:
        self._waiting: dict[object, tuple[float, dict[int, tuple[bytes, bool]]]] = {}

    def add(self, key: object, time: float, offset: int, more: bool, data: bytes) -> bytes | None:
        since, pieces = self._waiting.pop(key, (time, {}))
        if abs(time - since) > FRAGMENT_SECONDS or len(pieces) >= MOST_FRAGMENTS:
            since, pieces = time, {}
        pieces[offset] = data[: 1 << 16], more
        whole = b""
        while (piece := pieces.get(len(whole))) and piece[0]:
            whole += piece[0]
            if not piece[1]:
                return whole
        self._waiting[key] = since, pieces
        if len(self._waiting) > MOST_FRAGMENTED:
            del self._waiting[next(iter(self._waiting))]
        return None


def read_datagrams(batches: Iterable[Frames], skipped: Counter[str]) -> Iterator[Datagrams]:
    """Other protocols are passed over. What cannot be read is counted in `skipped`."""
    fragments = _Fragments()
    for frames, data in batches:
        rows, ips = np.zeros(len(frames), DATAGRAM), np.zeros(len(frames), _IP)
        if _open_frames(frames, data, rows, ips):
            for link_type in frames["link_type"][ips["outcome"] == _UNKNOWN_LINK].tolist():
                skipped[f"packets of link type {link_type}, which is not known, were skipped"] += 1
            data = _join(fragments, rows, ips, data)
        count, broken = _open_udp(rows, ips, data)
        if broken:
            skipped[MALFORMED] += broken
        yield Datagrams(rows[:count], data)


def _join(fragments: _Fragments, rows: Records, ips: Records, data: Octets) -> Octets:
    """Point each datagram's last fragment to the whole of it, which is put after the data."""
    joined = bytearray(data.data)
    for index in np.flatnonzero(ips["outcome"] == _FRAGMENT):
        row, (*_, identity, offset, more) = rows[index], ips[index].item()
        key, piece = (row["flow"].tobytes(), identity), data[row["start"] : row["stop"]].tobytes()
        if whole := fragments.add(key, row["time"], offset, more > 0, piece):
            row["start"], row["stop"] = len(joined), len(joined) + len(whole)
            ips[index] = _FOUND, row["stop"], 0, 0, 0
            joined += whole
    return octets(joined)


@brief_kernel
def _open_frames(frames: Records, data: Octets, rows: Records, ips: Records) -> bool:
    """Give each row its hosts and its IP payload. Return whether any frame needs Python."""
    unusual = False
    for index in range(len(frames)):
        frame, row, ip = frames[index], rows[index], ips[index]
        content = data[frame.start : frame.stop]
        ip.outcome, at = _open_link(content, frame.link_type)
        if ip.outcome == _FOUND:
            ip.outcome, at = _open_ip(content, at, row.flow, ip)
        ip.end += frame.start
        row.time, row.start, row.stop = frame.time, frame.start + at, min(frame.stop, ip.end)
        unusual |= ip.outcome >= _UNKNOWN_LINK
    return unusual


@inner_kernel
def _open_link(frame: Octets, link_type: int) -> tuple[int, int]:
    """Return the outcome, and where the IP header starts."""
    for known, type_at, start in _LINKS:
        if known == link_type:
            while 0 <= type_at <= len(frame) - 2:
                kind = read16(frame, type_at)
                if kind not in _VLAN_TAGS:
                    return _FOUND if kind in _IP_TYPES else _OTHER, start
                type_at, start = start + 2, start + 4
            return _FOUND, start
    return _UNKNOWN_LINK, 0


@inner_kernel
def _open_ip(frame: Octets, at: int, flow: Octets, ip: Any) -> tuple[int, int]:
    """Return the outcome, and where the payload starts."""
    version = read8(frame, at) >> 4 if at < len(frame) else 0
    if version == 4 and at + 20 <= len(frame):
        hosts, size, protocol, flags = at + 12, 4, read8(frame, at + 9), read16(frame, at + 6)
        ip.end, ip.identity = at + read16(frame, at + 2), read16(frame, at + 4)
        ip.offset, ip.more = (flags & 0x1FFF) * 8, flags & 0x2000
        at += (read8(frame, at) & 15) * 4
    elif version == 6 and at + 40 <= len(frame):
        hosts, size, protocol = at + 8, 16, read8(frame, at + 6)
        ip.end, at = at + 40 + read16(frame, at + 4), at + 40
        while protocol in _IPV6_OPTIONS:
            if at + 2 > len(frame):
                return _BROKEN, 0
            protocol, at = read8(frame, at), at + 8 + 8 * read8(frame, at + 1)
        if protocol == _IPV6_FRAGMENT:
            if at + 8 > len(frame):
                return _BROKEN, 0
            protocol, flags = read8(frame, at), read16(frame, at + 2)
            ip.identity, ip.offset, ip.more = read32(frame, at + 4), flags & ~7, flags & 1
            at += 8
    else:
        return _BROKEN, 0
    if protocol != _UDP:
        return _OTHER, 0
    copy_into(flow, frame[hosts : hosts + size])
    copy_into(flow[HOST_BYTES:], frame[hosts + size : hosts + 2 * size])
    flow[HOST_LENGTH_AT] = size
    return _FRAGMENT if ip.offset or ip.more else _FOUND, at


@brief_kernel
def _open_udp(rows: Records, ips: Records, data: Octets) -> tuple[int, int]:
    """Move the datagrams to the front of the rows. Return their count, and that of broken ones."""
    count = broken = 0
    for index in range(len(rows)):
        row, ip = rows[index], ips[index]
        broken += ip.outcome == _BROKEN
        if ip.outcome != _FOUND:
            continue
        at = row.start
        length = read16(data, at + 4) if at + 8 <= row.stop else 0
        if not 8 <= length <= ip.end - at:
            broken += 1
            continue
        copy_into(row.flow[PORTS_AT:], data[at : at + 4])
        row.whole = at + length <= row.stop
        row.start, row.stop = at + 8, min(at + length, row.stop)
        if count < index:
            rows[count] = row
        count += 1
    return count, broken
