"""The frames of a pcap or pcapng capture, in batches of what has come, so that a pipe will do."""

import struct
from collections import Counter
from collections.abc import Generator, Iterator
from io import BufferedIOBase
from typing import NamedTuple

import dpkt
import numpy as np

from sqmon.dsp.arrays import FloatArray
from sqmon.dsp.jit import brief_kernel, inner_kernel
from sqmon.errors import SqmonError
from sqmon.rtp.formats import CAPTURE_MAGICS, PCAPNG_MAGIC
from sqmon.rtp.octets import Octets, Records, octets, read8, read32

LARGEST_RECORD = 16 << 20
MOST_INTERFACES = 4096
CUT_SHORT = "the capture is cut short or damaged, and was read up to there"
READ_BYTES = 1 << 18

FRAME = np.dtype([("time", "f8"), ("link_type", "i8"), ("start", "i8"), ("stop", "i8")])
_RECORD_HEAD, _BLOCK_HEAD, _PACKET_HEAD = 16, 12, 28
_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6  # kinds of pcapng block


class Frames(NamedTuple):
    rows: Records  # of `FRAME`, each a span of `data`
    data: Octets


class CaptureError(SqmonError):
    """The file is not a capture that can be read."""


class _Damaged(Exception):
    pass


def read_frames(file: BufferedIOBase, skipped: Counter[str]) -> Iterator[Frames]:
    """Damage ends the frames, and is counted in `skipped`."""
    magic = file.read(4)
    if magic not in CAPTURE_MAGICS:
        raise CaptureError("it is not a pcap or pcapng capture." if magic else "it is empty.")
    form, data = _Pcapng() if magic == PCAPNG_MAGIC else _Pcap(), bytearray(magic)
    try:
        while more := file.read1(READ_BYTES):
            data += more
            if used := (yield from form.frames(data)):
                data = data[used:]
        if data:
            raise _Damaged
    except (_Damaged, dpkt.Error, struct.error, UnicodeDecodeError):
        skipped[CUT_SHORT] = 0


class _Pcap:
    """dpkt's own reader makes an object of each record, and takes a cut one for whole."""

    def __init__(self) -> None:
        self._layout: tuple[bool, float, int] | None = None

    def frames(self, data: bytearray) -> Generator[Frames, None, int]:
        """Give the whole records, and return how many bytes are done with."""
        at = 0
        if self._layout is None:
            if len(data) < (at := dpkt.pcap.FileHdr.__hdr_len__):
                return 0
            big = data[0] == 0xA1
            header = (dpkt.pcap.FileHdr if big else dpkt.pcap.LEFileHdr)(bytes(data[:at]))
            tick = 1e-9 if header.magic == dpkt.pcap.TCPDUMP_MAGIC_NANO else 1e-6
            self._layout = big, tick, header.linktype & 0xFFFF  # the rest tells of a checksum
        rows = np.empty(len(data) // _RECORD_HEAD, FRAME)
        count, at, damaged = _index_records(octets(data), at, *self._layout, rows)
        if count:
            yield Frames(rows[:count], octets(data))
        if damaged:
            raise _Damaged
        return at


class _Pcapng:
    """dpkt's own reader takes every packet to be of the first interface's link type and clock."""

    def __init__(self) -> None:
        self._big = False
        self._interfaces = np.empty((0, 3))  # link type, ticks per second and offset

    def frames(self, data: bytearray) -> Generator[Frames, None, int]:
        """Give the whole blocks, and return how many bytes are done with."""
        at = 0
        while len(data) - at >= _BLOCK_HEAD:
            if data[at : at + 4] == PCAPNG_MAGIC:
                self._big, self._interfaces = data[at + 8] != 0x4D, self._interfaces[:0]
            rows = np.empty((len(data) - at) // _PACKET_HEAD, FRAME)
            count, stop, length = _index_blocks(octets(data), at, self._big, self._interfaces, rows)
            if count:
                yield Frames(rows[:count], octets(data))
            if length < 0:
                raise _Damaged
            if length:
                self._add_interface(bytes(data[stop : stop + length]))
            elif stop == at:
                break
            at = stop + length
        return at

    def _add_interface(self, block: bytes) -> None:
        if len(self._interfaces) >= MOST_INTERFACES:
            return
        pcapng, order = dpkt.pcapng, ">q" if self._big else "<q"
        big, little = pcapng.InterfaceDescriptionBlock, pcapng.InterfaceDescriptionBlockLE
        described = (big if self._big else little)(block)
        options = {option.code: option.data for option in described.opts}
        (resolution,) = struct.unpack("B", options.get(pcapng.PCAPNG_OPT_IF_TSRESOL, b"\x06"))
        (offset,) = struct.unpack(order, options.get(pcapng.PCAPNG_OPT_IF_TSOFFSET, bytes(8)))
        base = 2.0 if resolution & 0x80 else 10.0
        interface = described.linktype, base ** (resolution & 0x7F), offset
        self._interfaces = np.vstack([self._interfaces, interface])


@inner_kernel
def _word(data: Octets, at: int, big: bool) -> int:
    if big:
        return read32(data, at)
    low = read8(data, at) | read8(data, at + 1) << 8
    return low | read8(data, at + 2) << 16 | read8(data, at + 3) << 24


@brief_kernel
def _index_records(
    data: Octets, at: int, big: bool, tick: float, link_type: int, rows: Records
) -> tuple[int, int, bool]:
    """Return how many rows were filled, where they end, and whether damage follows."""
    count = 0
    while at + _RECORD_HEAD <= len(data):
        start, size = at + _RECORD_HEAD, _word(data, at + 8, big)
        if size > LARGEST_RECORD or start + size > len(data):
            return count, at, size > LARGEST_RECORD
        frame = rows[count]
        frame.time = _word(data, at, big) + _word(data, at + 4, big) * tick
        frame.link_type, frame.start, frame.stop = link_type, start, start + size
        count, at = count + 1, start + size
    return count, at, False


@brief_kernel
def _index_blocks(
    data: Octets, at: int, big: bool, interfaces: FloatArray, rows: Records
) -> tuple[int, int, int]:
    """Go on up to an interface, or a section, which may have another byte order.

    Return how many rows were filled, where it stopped, and the length of the interface there:
    0 if there is none, and -1 for damage.
    """
    count, first = 0, at
    while at + _BLOCK_HEAD <= len(data):
        kind, length = _word(data, at, big), _word(data, at + 4, big)
        if kind == _SECTION and at > first:
            break
        if not _BLOCK_HEAD <= length <= LARGEST_RECORD:
            return count, at, -1
        if at + length > len(data):
            break
        if _word(data, at + length - 4, big) != length:
            return count, at, -1
        if kind == _INTERFACE:
            return count, at, length
        if kind == _PACKET:
            if length < _PACKET_HEAD + 4:
                return count, at, -1
            index, size = _word(data, at + 8, big), _word(data, at + 20, big)
            if index >= len(interfaces) or _PACKET_HEAD + size + 4 > length:
                return count, at, -1
            ticks = _word(data, at + 12, big) * 2.0**32 + _word(data, at + 16, big)
            frame = rows[count]
            frame.time = interfaces[index, 2] + ticks / interfaces[index, 1]
            frame.link_type = int(interfaces[index, 0])
            frame.start, frame.stop = at + _PACKET_HEAD, at + _PACKET_HEAD + size
            count += 1
        at += length
    return count, at, 0
