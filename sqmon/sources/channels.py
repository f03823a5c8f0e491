"""From interleaved channels on one clock to the blocks of the streams that they carry."""

import time
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from sqmon.config.sources import Route
from sqmon.transport.track import NANOSECONDS, Track, new_run_id
from sqmon.wire import Block


class ChannelTracks:
    """One run, whose first sample was taken `age` samples ago."""

    def __init__(self, routes: Iterable[Route], rate: int, age: int) -> None:
        run_id, origin_ns = new_run_id(), time.time_ns() - age * NANOSECONDS // rate
        self._tracks = [(route, Track(route.role, rate, run_id, origin_ns)) for route in routes]
        self._most = rate // 4  # so that no role runs far ahead of the others

    def blocks(self, frames: NDArray[Any]) -> list[tuple[str, Block]]:
        return [
            (stream, track.block(frames[start : start + self._most, channel.channel - 1]))
            for start in range(0, len(frames), self._most)
            for (stream, _, channel), track in self._tracks
        ]

    def skip(self, lost: int) -> None:
        for _, track in self._tracks:
            track.position += lost
