"""RTP that a media server forks to a UDP port for each role (docs/rtp.md)."""

import selectors
import socket
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sqmon.config import Config, SourceConfig
from sqmon.config.schema import Mistake, Section, show
from sqmon.config.values import Listen, ListenAddress, Name, Seconds
from sqmon.errors import ConfigError, SqmonError
from sqmon.rtp import require_extra
from sqmon.rtp.formats import PayloadFormat, name_payload_type
from sqmon.sources import Sink, Source
from sqmon.sources.common.threaded import ThreadedSource
from sqmon.wire import Role

MOST_STREAMS = 300
_RECEIVE_BUFFER = 1 << 20
_LARGEST_DATAGRAM = 1 << 16
_READS_PER_TURN = 200  # of one port, so that a flood leaves the others theirs


class _Ports(Section):
    reference: ListenAddress | None = None
    processed: ListenAddress | None = None
    input: ListenAddress | None = None

    def ports(self) -> Iterator[tuple[Role, Listen]]:
        return ((role, port) for role in Role if (port := getattr(self, role.label)))


class StreamPorts(_Ports):
    name: Name

    @model_validator(mode="after")
    def _need_a_port(self) -> Self:
        if not any(self.ports()):
            raise Mistake("this stream has no port. Add reference, processed or input.")
        return self


class RtpConfig(SourceConfig, _Ports):
    """The ports beside `name` are those of one stream of that name."""

    type: Literal["rtp"] = "rtp"
    streams: Annotated[tuple[StreamPorts, ...], Field(max_length=MOST_STREAMS)] = ()
    payload_types: dict[str, str] = Field(default_factory=dict)
    timeout: Annotated[Seconds, Field(ge=1, le=3600)] = 30.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(self.routes()):
            raise Mistake(
                f"source {show(self.name)} has no port. Add reference, processed or streams."
            )
        if any(not port.port for *_, port in self.routes()):
            raise Mistake(f"source {show(self.name)} has the port 0, which no sender could know.")
        try:
            self.formats()
        except ConfigError as error:
            raise Mistake(str(error), "payload_types") from None
        return self

    def routes(self) -> Iterator[tuple[str, Role, Listen]]:
        streams: tuple[RtpConfig | StreamPorts, ...] = (self, *self.streams)
        for stream in streams:
            yield from ((stream.name, role, port) for role, port in stream.ports())

    def formats(self) -> dict[int, PayloadFormat]:
        return dict(name_payload_type(*named) for named in self.payload_types.items())

    def feeds(self) -> Iterator[tuple[str, Role]]:
        return ((name, role) for name, role, _ in self.routes())

    def endpoints(self) -> tuple[str, ...]:
        return tuple(f"udp://{port}" for *_, port in self.routes())


SETTINGS = RtpConfig


def build(settings: RtpConfig, config: Config, sink: Sink) -> Source:
    require_extra(f"source {show(settings.name)}")
    return RtpSource(settings, sink)


@lru_cache(maxsize=4096)
def _packed(host: str) -> bytes:
    return ip_address(host).packed


class RtpSource(ThreadedSource):
    """Its thread stamps each packet as it comes, and decodes them a few times a second."""

    def __init__(self, settings: RtpConfig, sink: Sink) -> None:
        super().__init__(settings.name)
        self._settings, self._sink = settings, sink
        self._skipped: Counter[str] = Counter()

    def start(self) -> None:
        from sqmon.rtp.ports import PortStreams, warm_up

        warm_up()
        settings, routes = self._settings, {}
        with ExitStack() as stack:
            self._selector = stack.enter_context(selectors.DefaultSelector())
            for name, role, port in settings.routes():
                receiver = self._bind(port, stack)
                endpoint = _packed(receiver.getsockname()[0]), port.port
                routes[endpoint] = name, role
                self._selector.register(receiver, selectors.EVENT_READ, (receiver, endpoint))
            self._sockets = stack.pop_all()
        self._streams = PortStreams(
            routes,
            settings.formats(),
            self._skipped,
            settings.timeout,
            time.time() - time.monotonic(),
        )
        self._report_up()
        super().start()

    def _bind(self, port: Listen, stack: ExitStack) -> socket.socket:
        try:
            family = socket.AF_INET6 if ":" in port.host else socket.AF_INET
            receiver = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
            receiver.setblocking(False)
            receiver.bind(port)
        except OSError as error:
            problem = f"source {show(self.name)} cannot listen on UDP {port}: {error.strerror}."
            raise SqmonError(problem) from None
        return receiver

    def _run(self) -> None:
        due = 0.0
        with self._sockets:
            while not self._stopping.is_set():
                for key, _ in self._selector.select(max(due - time.monotonic(), 0)):
                    self._receive(*key.data)
                if (now := time.monotonic()) >= due:
                    due = now + self._sink.gather_seconds
                    self._deliver(now)

    def _receive(self, receiver: socket.socket, port: tuple[bytes, int]) -> None:
        with suppress(BlockingIOError):
            for _ in range(_READS_PER_TURN):
                data, sender = receiver.recvfrom(_LARGEST_DATAGRAM)
                flow = (_packed(sender[0]), sender[1]), port
                self._streams.take(time.monotonic(), flow, data)

    def _deliver(self, now: float) -> None:
        if blocks := list(self._streams.advance(now)):
            self._sink.deliver(blocks)
        for what, count in self._skipped.items():
            for _ in range(count):
                self._sink.reject("rtp", f"source {self.name}: {what}")
        self._skipped.clear()
