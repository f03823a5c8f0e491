"""Holds one stream's packets until those that they have overtaken have had time to come."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sqmon.dsp.jit import brief_kernel
from sqmon.rtp.octets import Octets, Records, copy_into
from sqmon.rtp.packet import PACKET, Packets, payload_bytes
from sqmon.rtp.reception import NO_PLACE

MOST_WAITING, MOST_WAITING_BYTES = 2500, 2 << 20
LONGEST_SIGNAL = 4  # bytes. The size of a payload up to this may tell that it is not audio


class Run(NamedTuple):
    """Packets of one type, and of one size unless they are all over `LONGEST_SIGNAL`."""

    rows: Records
    payload_type: int
    size: int
    missing: int  # before and among them


class ReorderBuffer:
    """`rows` wait, in order. `data` has their payloads, and those let go since the last `add`."""

    def __init__(self) -> None:
        self.rows: Records = np.empty(0, PACKET)
        self.data: Octets = np.empty(0, np.uint8)
        self._last = NO_PLACE  # the number of the last packet that was let go

    @property
    def has_begun(self) -> bool:
        return self._last != NO_PLACE

    def add(self, packets: Packets) -> int:
        """Duplicates and late packets are passed over. Return how many found no room."""
        rows = np.empty(min(len(self.rows) + len(packets.rows), MOST_WAITING), PACKET)
        count, self.data, dropped = _merge(self.rows, self.data, *packets, self._last, rows)
        self.rows = rows[:count]
        return dropped

    def release(self, deadline: float) -> Iterator[Run]:
        """Let go of the packets up to the first that came after the deadline."""
        more = len(self.rows) > 0
        while more:
            count, kind, size, missing, self._last, more = _run(self.rows, deadline, self._last)
            if count:
                run, self.rows = self.rows[:count], self.rows[count:]
                yield Run(run, kind, size, missing)


@brief_kernel
def _merge(
    held: Records, held_data: Octets, new: Records, new_data: Octets, last: int, rows: Records
) -> tuple[int, Octets, int]:
    """Fill the rows from both. Return their count, their payloads, and the count of the dropped."""
    data = np.empty(payload_bytes(held) + payload_bytes(new), np.uint8)
    count = size = dropped = 0
    for packets, source in ((held, held_data), (new, new_data)):
        for packet in packets:
            place = count
            while place and packet.number > last and rows[place - 1].number > packet.number:
                place -= 1
            if packet.number <= last or (place and rows[place - 1].number == packet.number):
                continue
            if count == len(rows) or (packets is new and size >= MOST_WAITING_BYTES):
                dropped += 1
                continue
            for index in range(count, place, -1):
                rows[index] = rows[index - 1]
            copy_into(data[size:], source[packet.start : packet.stop])
            rows[place] = packet
            rows[place].start, rows[place].stop = size, size + packet.stop - packet.start
            count, size = count + 1, rows[place].stop
    return count, data[:size].copy() if size < len(data) else data, dropped


@brief_kernel
def _run(rows: Records, deadline: float, last: int) -> tuple[int, int, int, int, int, bool]:
    """Return the first run's count and fields, its last number, and whether another is due."""
    kind, size = rows[0].payload_type, min(rows[0].stop - rows[0].start, LONGEST_SIGNAL + 1)
    count = missing = 0
    for packet in rows:
        if packet.arrived > deadline:
            break
        if (
            packet.payload_type != kind
            or min(packet.stop - packet.start, LONGEST_SIGNAL + 1) != size
        ):
            return count, kind, size, missing, last, True
        packet.missing = 0 if last == NO_PLACE else packet.number - last - 1
        count, missing, last = count + 1, missing + packet.missing, packet.number
    return count, kind, size, missing, last, False
