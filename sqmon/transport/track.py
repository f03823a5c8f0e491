"""Numbering the samples of one role, as every sender and source must."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sqmon.wire import Block, Role

NANOSECONDS = 1_000_000_000


def new_run_id() -> int:
    # Not `random`, which a program may have seeded.
    return int.from_bytes(os.urandom(8))


@dataclass(slots=True)
class Track:
    """Cuts a role's audio into blocks whose positions follow each other."""

    role: Role
    rate: int
    run_id: int
    origin_ns: int  # the Unix time of position 0
    position: int = 0

    @property
    def seconds(self) -> float:
        return self.position / self.rate

    @property
    def time_ns(self) -> int:
        """The Unix time of the next sample."""
        return self.origin_ns + self.position * NANOSECONDS // self.rate

    def block(self, samples: NDArray[Any], *, end: bool = False) -> Block:
        block = Block.of(
            self.role,
            samples,
            self.rate,
            self.position,
            run_id=self.run_id,
            time_ns=self.time_ns,
            end=end,
        )
        self.position += len(samples)
        return block

    def end(self) -> Block:
        return self.block(np.empty(0, np.int16), end=True)
