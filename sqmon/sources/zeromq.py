"""The source for senders of the wire format."""

import time

import zmq

from sqmon.config import Config, Shard
from sqmon.config.sources import ZeromqConfig
from sqmon.sources.base import Sink
from sqmon.sources.curve import Gatekeeper
from sqmon.sources.subscriber import BATCH_BYTES, BATCH_MESSAGES, Subscriber
from sqmon.transport.sockets import Socket
from sqmon.wire import BUCKETS, Block, WireError, decode

_NOBLOCK = int(zmq.NOBLOCK)  # pyzmq is slower with its own enum
# Copying large messages is slower than receiving them, so a flood of them would fill libzmq's
# queue, which is bounded only in messages. No monitor could score audio at this rate.
_LARGE_BYTES = 64 << 10
_LARGE_BYTES_PER_SECOND = 128 << 20


def subscriptions(shard: Shard) -> list[bytes]:
    """The topic prefixes of a shard. A lone one takes all, so that bad topics are counted."""
    if shard.count == 1:
        return [b""]
    return [b"%02x/" % bucket for bucket in range(shard.index, BUCKETS, shard.count)]


class ZeromqSource(Subscriber):
    def __init__(self, source: ZeromqConfig, config: Config, sink: Sink) -> None:
        gatekeeper = Gatekeeper(source.curve, sink) if source.curve else None
        prefixes = subscriptions(config.shard)
        super().__init__(source, prefixes, config.limits.message_size, sink, gatekeeper)
        self._allowance, self._allowed_at = float(_LARGE_BYTES_PER_SECOND), time.monotonic()

    def _receive(self, socket: Socket) -> bool:
        blocks: list[tuple[str, Block]] = []
        receive, small, room = socket.recv, min(self._message_size, _LARGE_BYTES), BATCH_BYTES
        try:
            for _ in range(BATCH_MESSAGES):
                # A Frame knows if more parts follow, which is dearer to ask of the socket.
                frame = receive(_NOBLOCK, False)
                if frame.more:
                    self._reject_multipart(socket)
                elif (size := len(frame)) <= small or self._admit_large(size):
                    try:
                        blocks.append(decode(frame.bytes))
                    except WireError as error:
                        self._sink.reject(error.reason, str(error))
                    if (room := room - size) < 0:
                        break
        except zmq.Again:
            return len(blocks) > BATCH_MESSAGES // 4
        finally:
            if blocks:
                self._sink.deliver(blocks)
        return True

    def _admit_large(self, size: int) -> bool:
        if size > self._message_size:
            self._reject_size(size)
            return False
        now = time.monotonic()
        earned = (now - self._allowed_at) * _LARGE_BYTES_PER_SECOND
        self._allowance = min(self._allowance + earned, _LARGE_BYTES_PER_SECOND)
        self._allowed_at = now
        if size > self._allowance:
            self._sink.reject("flood", "large messages are arriving at more than 128 MiB a second")
            return False
        self._allowance -= size
        return True

    def _reject_multipart(self, socket: Socket) -> None:
        while socket.recv(copy=False).more:
            pass
        self._sink.reject("multipart", "a message has several frames; send all of it as one")
