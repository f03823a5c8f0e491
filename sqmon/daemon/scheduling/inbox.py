"""One stream's blocks, between the source that received them and the worker that scores them."""

from collections import deque

from sqmon.wire import INPUT, PROCESSED, REFERENCE, Block, Metadata, Role

BLOCK_OVERHEAD = 256  # bytes that a waiting block takes besides its samples


def size_of(block: Block) -> int:
    return len(block.pcm) + BLOCK_OVERHEAD


class Inbox:
    """One source at a time puts, and one worker at a time takes.

    When audio is dropped, its end flag stays, and its metadata moves to the role's next block.
    """

    def __init__(self) -> None:
        self.overflowing = False
        self._waiting: deque[tuple[float, Block]] = deque()
        self._received = self._taken = 0  # bytes
        self._refused: dict[Role, Metadata] = {}
        self._skipped: dict[Role, Metadata] = {}

    @property
    def size(self) -> int:
        return self._received - self._taken

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def age(self, now: float) -> float:
        """How long the oldest block has waited."""
        return now - self._waiting[0][0] if self._waiting else 0.0

    def put(self, block: Block, arrived: float, limit: int) -> bool:
        """Past `limit` bytes, refuse until half have gone, so that all roles lose the same span."""
        if self.overflowing or self._received - self._taken > limit:
            self.overflowing = self.size > limit // 2
            if self.overflowing and not (block.end and self.size < 2 * limit):
                _keep_metadata(block, self._refused)
                return False
        if self._refused:
            block = _restore_metadata(block, self._refused)
        self._received += size_of(block)
        if block.role is INPUT and self._holds_only_other_roles():
            # An input that came with the other roles must be known before they are scored.
            self._waiting.appendleft((arrived, block))
        else:
            self._waiting.append((arrived, block))
        return True

    def take(self) -> tuple[float, Block]:
        """Return the oldest block, and when it arrived."""
        arrived, block = self._waiting.popleft()
        self._taken += size_of(block)
        return arrived, _restore_metadata(block, self._skipped) if self._skipped else block

    def has_output_after(self, block: Block) -> bool:
        """Whether the block just taken is the reference's, and the output's is next."""
        waiting = self._waiting
        return block.role is REFERENCE and bool(waiting) and waiting[0][1].role is PROCESSED

    def keep_newest(self, seconds: float) -> int:
        """Drop all but the last seconds of arrivals, up to the first end flag. Count the blocks."""
        waiting, count = self._waiting, 0
        oldest = waiting[-1][0] - seconds if waiting else 0.0
        while waiting and waiting[0][0] < oldest and not waiting[0][1].end:
            _keep_metadata(self.take()[1], self._skipped)
            count += 1
        return count

    def _holds_only_other_roles(self) -> bool:
        few = len(self._waiting) < len(Role)
        return few and all(block.role is not INPUT for _, block in tuple(self._waiting))


def _keep_metadata(block: Block, kept: dict[Role, Metadata]) -> None:
    if block.metadata:
        kept[block.role] = block.metadata


def _restore_metadata(block: Block, kept: dict[Role, Metadata]) -> Block:
    metadata = kept.pop(block.role, None)
    return block._replace(metadata=block.metadata or metadata)
