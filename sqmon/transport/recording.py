"""Numbering the samples of each role, as every sender and source must."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sqmon.wire import Block, Role, WireError

NANOSECONDS = 1_000_000_000
BLOCKS_PER_SECOND = 4  # at least, so that no role runs far ahead of the others


def new_run_id() -> int:
    # Not `random`, which a program may have seeded.
    return int.from_bytes(os.urandom(8))


def parse_role(name: str | Role) -> Role:
    for role in Role:
        if name is role or name == role.label:
            return role
    raise WireError("role", f"{name!r} is not a role. Use reference, processed or input.")


class Route(NamedTuple):
    """One role of one stream, and the column of the frames that carries it."""

    stream: str
    role: Role
    column: int


class Recording:
    """Cuts interleaved frames on one clock into the blocks of the streams that they carry."""

    def __init__(
        self, routes: Iterable[Route], rate: int, run_id: int | None = None, origin_ns: int = 0
    ) -> None:
        self.routes = tuple(routes)
        self.rate = rate
        self.run_id = new_run_id() if run_id is None else run_id
        self.origin_ns = origin_ns  # the Unix time of position 0
        self.position = 0

    @property
    def seconds(self) -> float:
        return self.position / self.rate

    def blocks(self, frames: NDArray[Any], ended_ns: int | None = None) -> list[tuple[str, Block]]:
        """`ended_ns` is when the last frame was taken, for a clock that drifts from the host's."""
        if ended_ns is not None:
            self.origin_ns = ended_ns - (self.position + len(frames)) * NANOSECONDS // self.rate
        most = self.rate // BLOCKS_PER_SECOND
        pieces = (frames[start : start + most] for start in range(0, len(frames), most))
        return [block for piece in pieces for block in self._blocks(piece, end=False)]

    def end(self) -> list[tuple[str, Block]]:
        columns = 1 + max(route.column for route in self.routes)
        return self._blocks(np.empty((0, columns), np.int16), end=True)

    def _blocks(self, frames: NDArray[Any], *, end: bool) -> list[tuple[str, Block]]:
        rate, start, run_id = self.rate, self.position, self.run_id
        ns = self.origin_ns + start * NANOSECONDS // rate
        self.position += len(frames)
        return [
            (name, Block.of(role, frames[:, at], rate, start, run_id=run_id, time_ns=ns, end=end))
            for name, role, at in self.routes
        ]
