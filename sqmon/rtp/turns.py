"""Lets the streams of a capture take turns at being examined, seconds at a time."""

from sqmon.scoring.findings import Examination, Findings
from sqmon.wire import Block

TURN_SECONDS = 2.0  # longer turns save no more
TURN_BYTES = 256 << 10


class Turns:
    """Puts off the calls to an examination, and then makes them as they came.

    So no result changes. But hundreds of monitors do not fit the processor's caches, and one that
    is given a single block spends much of its time on fetching its state.
    """

    def __init__(self, examination: Examination) -> None:
        self.examination = examination
        self._calls: list[tuple[Block | None, float]] = []
        self._bytes = 0

    def push(self, block: Block, now: float) -> None:
        self._bytes += len(block.pcm)
        self._put_off(block, now)

    def advance(self, now: float) -> None:
        self._put_off(None, now)

    def finish(self) -> Findings:
        self._catch_up()
        return self.examination.finish()

    def _put_off(self, block: Block | None, now: float) -> None:
        self._calls.append((block, now))
        if now - self._calls[0][1] >= TURN_SECONDS or self._bytes >= TURN_BYTES:
            self._catch_up()

    def _catch_up(self) -> None:
        for block, now in self._calls:
            if block is None:
                self.examination.advance(now)
            else:
                self.examination.push(block, now)
        self._calls, self._bytes = [], 0
