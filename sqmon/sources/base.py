"""What the daemon and a source expect of each other."""

from collections.abc import Sequence
from typing import Protocol

from sqmon.wire import Block


class Sink(Protocol):
    """The daemon's side. All of it is quick, safe from any thread, and never blocks."""

    @property
    def wants_long_blocks(self) -> bool:
        """Whether fewer, longer blocks matter more than early ones, as under deep overload."""

    def deliver(self, blocks: Sequence[tuple[str, Block]]) -> None:
        """Take blocks, each with its stream's name, in order of arrival."""

    def reject(self, reason: str, detail: str) -> None:
        """Count a dropped message, and log it at a bounded rate."""


class Source(Protocol):
    @property
    def up(self) -> bool:
        """Whether audio can arrive now."""

    @property
    def alive(self) -> bool:
        """False once a thread of the source has died, which fails the health check."""

    def start(self) -> None:
        """Open sockets and start threads. Raise `SqmonError` for what waiting will not mend."""

    def stop(self) -> None:
        """Release everything within about a second, even if a device or command hangs."""
