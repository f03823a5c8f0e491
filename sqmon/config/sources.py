"""The config of each type of source (docs/sources.md)."""

import shlex
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, model_validator

from sqmon.config.schema import Mistake, Section, show
from sqmon.config.values import (
    ANY_CASE,
    Decibels,
    FilePath,
    Name,
    OneOrMore,
    SampleRate,
    Seconds,
    Text,
    Unfit,
    config_folder,
    if_text,
)
from sqmon.errors import suggest
from sqmon.transport.endpoints import parse_endpoints
from sqmon.transport.pcm import FORMATS, MAX_CHANNELS
from sqmon.transport.recording import Route
from sqmon.wire import Role

ChannelNumber = Annotated[int, Field(ge=1, le=MAX_CHANNELS)]


def _endpoints(bind: bool) -> AfterValidator:
    return AfterValidator(lambda typed: parse_endpoints(",".join(typed), bind=bind))


def _pcm_format(name: str) -> str:
    if name not in FORMATS:
        raise Unfit(f"one of {', '.join(FORMATS)}")
    return name


class Channel(Section):
    """A channel, from 1. Without `device` and `rate`, those of the source apply."""

    channel: ChannelNumber = 1
    device: Text | None = None
    rate: SampleRate | None = None


ChannelOrNumber = Annotated[Channel, if_text(lambda number: {"channel": number})]


class StreamChannels(Section):
    name: Name
    reference: ChannelOrNumber | None = None
    processed: ChannelOrNumber | None = None
    input: ChannelOrNumber | None = None

    @model_validator(mode="after")
    def _need_a_role(self) -> Self:
        if not (self.reference or self.processed or self.input):
            raise Mistake("this stream has no channel. Add reference, processed or input.")
        return self


class _Source(Section):
    name: Name

    def feeds(self) -> Iterator[tuple[str, Role]]:
        """The streams and roles that the source is known to produce."""
        return iter(())


class _Socket(_Source):
    bind: Annotated[OneOrMore[str], _endpoints(bind=True)] = ()
    connect: Annotated[OneOrMore[str], _endpoints(bind=False)] = ()

    @model_validator(mode="after")
    def _need_one_direction(self) -> Self:
        if bool(self.bind) == bool(self.connect):
            raise Mistake(f'source {show(self.name)} needs either "bind" or "connect".')
        return self


class _Interleaved(_Source):
    streams: Annotated[tuple[StreamChannels, ...], Field(min_length=1)] = ()

    def channel_map(self) -> Iterator[tuple[Route, Channel]]:
        pair = StreamChannels(name=self.name, reference=Channel(), processed=Channel(channel=2))
        for stream in self.streams or (pair,):
            for role in Role:
                if channel := getattr(stream, role.label):
                    yield Route(stream.name, role, channel.channel - 1), channel

    def feeds(self) -> Iterator[tuple[str, Role]]:
        return ((route.stream, route.role) for route, _ in self.channel_map())


class Curve(Section):
    secret_key_file: FilePath
    allowed_keys: OneOrMore[FilePath]  # public key files, or folders of them


class ZeromqConfig(_Socket):
    type: Literal["zeromq"] = "zeromq"
    curve: Curve | None = None


class ZeromqPcmConfig(_Socket, _Interleaved):
    type: Literal["zeromq_pcm"] = "zeromq_pcm"
    rate: SampleRate
    format: Annotated[str, ANY_CASE, AfterValidator(_pcm_format)] = "s16le"
    channels: ChannelNumber = 2
    key: str = ""

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        if len(self.bind + self.connect) > 1:
            raise Mistake("bare PCM comes from one sender. Give each endpoint its own source.")
        for (stream, role, _), channel in self.channel_map():
            what = f"the {role.label} of {show(stream)}"
            if channel.device or channel.rate:
                raise Mistake(f"{what} must be just a channel number.", "streams")
            if channel.channel > self.channels:
                raise Mistake(
                    f"{what} is channel {channel.channel}, but channels is {self.channels}.\n"
                    'Correct "channels", or map the channels under "streams".',
                    "streams",
                )
        return self


class DeviceConfig(_Interleaved):
    type: Literal["device"] = "device"
    device: Text
    rate: SampleRate | None = None  # the device's own

    @model_validator(mode="after")
    def _check_rates(self) -> Self:
        names = [name for name, _ in self.devices()]
        if len(names) > len(set(names)):
            raise Mistake("a device can have only one rate. Give its channels the same.", "streams")
        return self

    def devices(self) -> dict[tuple[str, int | None], list[Route]]:
        """The routes of each device, by its name and rate."""
        routes: dict[tuple[str, int | None], list[Route]] = {}
        for route, channel in self.channel_map():
            device = channel.device or self.device
            rate = channel.rate or (self.rate if device == self.device else None)
            routes.setdefault((device, rate), []).append(route)
        return routes


class Noise(Section):
    snr: Annotated[Decibels, Field(ge=-20, le=60)]
    color: Annotated[Literal["white", "pink"], ANY_CASE] = "white"
    file: FilePath | None = None

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        if self.file and "color" in self.model_fields_set:
            raise Mistake('noise takes "color" or "file", not both.', "color")
        return self


class Jack(Section):
    device: Text
    channel: ChannelNumber = 1


JackOrName = Annotated[Jack, if_text(lambda name: {"device": name})]
Timeout = Annotated[Seconds, Field(ge=0.5, le=600)]


class ProbeConfig(_Source):
    type: Literal["probe"] = "probe"
    command: Annotated[tuple[str, ...], if_text(shlex.split), Field(min_length=1)] = ()
    directory: FilePath = Field(default=Path(), validate_default=True)
    play: JackOrName | None = None
    record: JackOrName | None = None
    rate: SampleRate = 16000
    output_rate: SampleRate | None = None
    speech: OneOrMore[FilePath] = ()
    noise: Noise | None = None
    timeout: Timeout = 4.0
    start_timeout: Timeout = 10.0

    @model_validator(mode="after")
    def _need_one_path(self) -> Self:
        if not bool(self.play) == bool(self.record) != bool(self.command):
            raise Mistake('a probe needs either "command", or both "play" and "record".')
        if any("\0" in argument for argument in self.command):
            raise Mistake("command holds a NUL character.", "command")
        return self

    def feeds(self) -> Iterator[tuple[str, Role]]:
        return ((self.name, role) for role in Role)


SourceConfig = ZeromqConfig | ZeromqPcmConfig | DeviceConfig | ProbeConfig
_TYPES: dict[str, type[SourceConfig]] = {
    "zeromq": ZeromqConfig,
    "zeromq_pcm": ZeromqPcmConfig,
    "device": DeviceConfig,
    "probe": ProbeConfig,
}


def _by_type(data: Any, info: ValidationInfo) -> SourceConfig:
    if not isinstance(data, dict):
        raise Unfit("a mapping with a name and a type")
    if "type" not in data and (near := get_close_matches("type", data, n=1, cutoff=0.7)):
        raise Mistake(f"unknown key {show(near[0])}. {suggest(near[0], ['type'])}", near[0])
    if not data.get("type"):
        raise Mistake(f'this source has no "type". Choose from {", ".join(_TYPES)}.')
    kind = data["type"].strip().lower() if isinstance(data["type"], str) else ""
    if kind not in _TYPES:
        raise Mistake(f"unknown source type {show(data['type'])}. {suggest(kind, _TYPES)}", "type")
    fields = {"name": kind, **data, "type": kind}
    return _TYPES[kind].model_validate(fields, context={"folder": config_folder(info)})


AnySource = Annotated[SourceConfig, PlainValidator(_by_type)]
