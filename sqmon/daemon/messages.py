"""What the router and its schedulers tell each other, within a process or between two."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqmon.config import Config
from sqmon.daemon.scheduling.policy import Load
from sqmon.stream.events import Event
from sqmon.stream.status import Status
from sqmon.wire import Block


class Deliver(NamedTuple):
    blocks: Sequence[tuple[str, Block]]
    arrived: float  # on the monotonic clock, which all processes share

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain tuples are pickled several times as fast as named ones."""
        return _rebuild, ([(name, block[:]) for name, block in self.blocks], self.arrived)


def _rebuild(blocks: list[tuple[str, tuple[Any, ...]]], arrived: float) -> Deliver:
    return Deliver([(name, tuple.__new__(Block, fields)) for name, fields in blocks], arrived)


class Reconfigure(NamedTuple):
    config: Config


class AllotCores(NamedTuple):
    """How many are this scheduler's when all are busy."""

    cores: int


class Evict(NamedTuple):
    """Forget a stream now, unless a block has come since this time."""

    stream: str
    arrived: float


class Adopt(NamedTuple):
    """Go on with a call whose process was lost."""

    stream: str
    checkpoint: bytes | None
    began: float
    arrived: float


class Stop(NamedTuple):
    """End every call."""


Command = Deliver | Reconfigure | AllotCores | Evict | Adopt | Stop


class Published(NamedTuple):
    stream: str
    status: Status
    events: Sequence[Event]
    checkpoint: bytes | None = None  # the pickled `Call` so far, now and then


class Forgotten(NamedTuple):
    stream: str
    arrived: float  # its last block


class Rejected(NamedTuple):
    reason: str
    detail: str
    messages: int = 1


class Failed(NamedTuple):
    stream: str
    traceback: str


class Logged(NamedTuple):
    level: int
    text: str


Result = Published | Forgotten | Rejected | Failed | Logged


class Start(NamedTuple):
    """The first message to a scoring process."""

    config: Config
    workers: int


class Report(NamedTuple):
    """Every message from a scoring process."""

    load: Load
    gather_seconds: float
    results: list[Result]
    last: bool = False
