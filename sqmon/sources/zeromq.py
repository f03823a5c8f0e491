"""The source for senders of the wire format."""

import zmq

from sqmon.config import Config, Shard
from sqmon.config.sources import ZeromqConfig
from sqmon.sources.base import Sink
from sqmon.sources.curve import Gatekeeper
from sqmon.sources.subscriber import BATCH_BYTES, BATCH_MESSAGES, Subscriber
from sqmon.transport.sockets import Socket
from sqmon.wire import BUCKETS, Block, WireError, decode

_NOBLOCK = int(zmq.NOBLOCK)  # pyzmq is slower with its own enum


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

    def _receive(self, socket: Socket) -> bool:
        blocks: list[tuple[str, Block]] = []
        receive, limit, room = socket.recv, self._message_size, BATCH_BYTES
        try:
            for _ in range(BATCH_MESSAGES):
                # A Frame knows if more parts follow, which is dearer to ask of the socket.
                frame = receive(_NOBLOCK, False)
                if frame.more:
                    self._reject_multipart(socket)
                elif (size := len(frame)) > limit:
                    self._reject_size(size)
                else:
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

    def _reject_multipart(self, socket: Socket) -> None:
        while socket.recv(copy=False).more:
            pass
        self._sink.reject("multipart", "a message has several frames; send all of it as one")
