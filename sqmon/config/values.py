"""Single values as people type them: `500ms`, `1MiB`, `16 kHz`, `:9877`, `0/3`, `~/clips`."""

import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo

from sqmon import wire

T = TypeVar("T")

_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,2})?"
_SECONDS = {
    unit: scale
    for units, scale in (
        (("ms", "msec", "millisecond", "milliseconds"), 0.001),
        (("", "s", "sec", "secs", "second", "seconds"), 1),
        (("m", "min", "mins", "minute", "minutes"), 60),
        (("h", "hr", "hour", "hours"), 3600),
        (("d", "day", "days"), 86400),
        (("w", "week", "weeks"), 604800),
    )
    for unit in units
}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
_HERTZ = {"": 1, "hz": 1, "k": 1000, "khz": 1000}
_LONGEST_QUANTITY = 40  # characters


class Unfit(ValueError):
    """A value is not of the form wanted. The message says what it must be."""


def _quantity(value: object, units: Mapping[str, float], wanted: str) -> float:
    text = str(value).strip().lower()
    if len(text) <= _LONGEST_QUANTITY:
        match = re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", text)
        if match and match[2] in units:
            return round(float(match[1]) * units[match[2]], 9)
    raise Unfit(wanted)


def _seconds(value: object) -> float:
    # Prometheus writes 90 s as 1m30s.
    parts = re.split(r"(?<=[dhms])\s*(?=\d+[dhms])", str(value), maxsplit=4)
    return sum(_quantity(part, _SECONDS, "a duration such as 8s, 500ms or 2m") for part in parts)


def _bytes(value: object) -> int:
    return round(_quantity(value, _BYTES, "a size such as 64KiB, 1MiB or 2GB"))


def _hertz(value: object) -> int:
    return round(_quantity(value, _HERTZ, "a sample rate such as 16000 or 16kHz"))


def _decibels(value: object) -> float:
    return _quantity(value, {"": 1, "db": 1}, "a level such as 10 or 10dB")


def config_folder(info: ValidationInfo) -> Path:
    """Where relative paths start."""
    return Path(info.context["folder"]) if info.context else Path.cwd()


def _path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not value or "\0" in str(value):
        raise Unfit("a path")
    return config_folder(info) / os.path.expanduser(value)


def _name(name: str) -> str:
    try:
        wire.topic(name)
    except wire.WireError:
        raise Unfit(f"1 to {wire.MAX_NAME_BYTES} bytes with no control character") from None
    return name


def if_text(convert: Callable[[str], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: convert(value) if isinstance(value, str) else value)


class Listen(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 9877

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def _listen(value: object) -> Listen:
    pattern = r"(?:http://)?(?:([\w.-]*|\*|\[[\w:.%]+\]):)?(\d{1,5})/?"
    match = re.fullmatch(pattern, str(value).strip(), re.ASCII)
    if not match or int(match[2]) > 65535:
        raise Unfit(f"HOST:PORT, such as {Listen()}")
    host, port = match[1], int(match[2])
    if host is None:
        return Listen(port=port)
    return Listen("0.0.0.0" if host in ("", "*") else host.strip("[]").lower(), port)


class Shard(NamedTuple):
    index: int = 0  # type: ignore[assignment]  # hides tuple.index
    count: int = 1  # type: ignore[assignment]

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


def _shard(value: object) -> Shard:
    match = re.fullmatch(r"(\d{1,3}) */ *(\d{1,3})", str(value).strip())
    if not match or not int(match[1]) < int(match[2]) <= wire.BUCKETS:
        raise Unfit(f"INDEX/COUNT such as 0/3: INDEX from 0 to COUNT - 1, COUNT to {wire.BUCKETS}")
    return Shard(int(match[1]), int(match[2]))


ANY_CASE = if_text(lambda text: text.strip().lower())
Seconds = Annotated[float, BeforeValidator(_seconds)]
Bytes = Annotated[int, BeforeValidator(_bytes)]
Hertz = Annotated[int, BeforeValidator(_hertz)]
SampleRate = Annotated[Hertz, Field(ge=wire.MIN_RATE, le=wire.MAX_RATE)]
Decibels = Annotated[float, BeforeValidator(_decibels)]
FilePath = Annotated[Path, PlainValidator(_path)]
Text = Annotated[str, Field(min_length=1)]
Name = Annotated[str, AfterValidator(_name)]
ListenAddress = Annotated[Listen, PlainValidator(_listen)]
ShardOf = Annotated[Shard, PlainValidator(_shard)]
OneOrMore = Annotated[tuple[T, ...], if_text(lambda text: [text]), Field(min_length=1)]
