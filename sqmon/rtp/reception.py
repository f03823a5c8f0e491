"""A receiver's counts of a stream. Reference: RFC 3550."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqmon.dsp.jit import brief_kernel, inner_kernel
from sqmon.rtp.octets import Records
from sqmon.rtp.packet import ticks_between

MAX_DROPOUT = 3000  # a greater step forward in the sequence is a restart, not loss
MAX_MISORDER = 100
JITTER_GAIN = 1 / 16
TIMESTAMP_JUMP = 2.0  # seconds, beyond which a change in transit time is not jitter
NO_PLACE = -(1 << 62)

_STATE = np.dtype(
    [
        *((name, "i8") for name in ("packets", "strays", "lowest", "highest", "jitter_count")),
        ("sequence", "i8"),  # of the packet with the highest number
        ("after_stray", "i8"),
        ("timestamp", "i8"),  # of the last audio packet
        *((name, "f8") for name in ("arrived", "jitter", "jitter_sum")),
    ]
)


class Reception:
    """Numbers the packets of one stream through wrap-arounds and restarts, and counts them.

    `lost` is expected less received, so that duplicates offset it. Jitter is in seconds.
    """

    def __init__(self) -> None:
        self.packets = self.lost = self.jitter_count = 0
        self.jitter = self.jitter_sum = 0.0
        self._state = np.zeros(1, _STATE)
        self._state["after_stray"], self._state["arrived"] = -1, -np.inf

    def take(self, packets: Records, clocks: NDArray[np.int32]) -> float:
        """Give each packet its place in the stream, or `NO_PLACE`. Return when the last one came.

        `clocks` has the rate of each payload type that is audio, and 0 for the rest.
        """
        self.packets, self.lost, self.jitter, self.jitter_sum, self.jitter_count, heard = _receive(
            self._state, packets, clocks
        )
        return heard


@brief_kernel
def _receive(
    states: Records, packets: Records, clocks: NDArray[np.int32]
) -> tuple[int, int, float, float, int, float]:
    state, heard = states[0], 0.0
    for packet in packets:
        packet.number, heard = _number(state, packet.number), packet.arrived
        if packet.number != NO_PLACE and clocks[packet.payload_type]:
            _time(state, packet, clocks[packet.payload_type])
    lost = state.highest - state.lowest + 1 - (state.packets - state.strays)
    return state.packets, lost, state.jitter, state.jitter_sum, state.jitter_count, heard


@inner_kernel
def _number(state: Any, sequence: int) -> int:
    step = (sequence - state.sequence) & 0xFFFF if state.packets else 0
    state.packets += 1
    if step >= 0x10000 - MAX_MISORDER:
        number: int = state.highest + step - 0x10000
        state.lowest = min(state.lowest, number)
        return number
    if step >= MAX_DROPOUT:
        if sequence != state.after_stray:
            state.strays += 1
            state.after_stray = (sequence + 1) & 0xFFFF
            return NO_PLACE
        step, state.after_stray = 1, -1
    state.sequence = sequence
    state.highest += step
    return int(state.highest)


@inner_kernel
def _time(state: Any, packet: Any, clock: int) -> None:
    """Bring the interarrival jitter up to date with an audio packet."""
    sent = ticks_between(state.timestamp, packet.timestamp) / clock
    change = abs(packet.arrived - state.arrived - sent)
    if change < TIMESTAMP_JUMP:
        state.jitter += JITTER_GAIN * (change - state.jitter)
        state.jitter_sum += state.jitter
        state.jitter_count += 1
    state.arrived, state.timestamp = packet.arrived, packet.timestamp
