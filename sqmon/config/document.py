"""Read a YAML file into lists, dicts and text, within limits, and remember each value's line.

Scalars stay text until the schema says what they are, so `no`, `010`, `1.10` and `1:30` never
turn into something else.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sqmon.errors import ConfigError

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 200_000  # with aliases expanded
_NULLS = ("", "~", "null", "Null", "NULL")
_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

Location = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Document:
    path: Path | None = None
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def place(self, location: Location) -> str:
        """Name the file and the line of a value, or of the nearest value that holds it."""
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.path}, line {self.lines.get(location, 1)}"


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the config {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than 1 MiB, the limit for a config.")
    try:
        return _Builder(path, yaml.parse(content, _PARSER)).document()
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ConfigError(
            f"{path}, line {line}: {error.reason}. Save the file as UTF-8 text."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_explain_syntax(path, content, error)) from None


def _explain_syntax(path: Path, content: bytes, error: yaml.MarkedYAMLError) -> str:
    # The parser may stumble some lines after the cause, so show where the construct began too.
    numbers = sorted({mark.line for mark in (error.context_mark, error.problem_mark) if mark})
    lines = [*content.decode(errors="replace").split("\n"), ""]
    shown = {number + 1: lines[min(number, len(lines) - 1)].rstrip("\r") for number in numbers}
    if any("\t" in line for line in shown.values()):
        advice = "Indent with spaces, not tabs."
    elif pasted := [n for n, line in enumerate(lines, 1) if "\xa0" in line.partition("#")[0]]:
        advice = f"Line {pasted[0]} has a no-break space. Type a plain one in its place."
    else:
        advice = "Check the indentation, and quote values that hold any of : * # [ {"
    return "\n".join(
        [
            f"{path}, line {max(shown, default=1)}: not valid YAML: {error.problem}. {advice}",
            *(f"{number:5} | {repr(line[:100])[1:-1]}" for number, line in shown.items() if line),
        ]
    )


class _Builder:
    """Works on the parser's events, so that a limit stops it before the work is done."""

    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._lines: dict[Location, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}  # the value, and how many it expands to
        self._count = 0

    def document(self) -> Document:
        data = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), ())
                if data is None:
                    data = value
                elif value is not None:
                    raise self._error(event, 'a second document starts here. Remove the "---".')
        return Document(self._path, data, self._lines)

    def _error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self._path}, line {event.start_mark.line + 1}: {message}")

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _value(self, event: Any, location: Location) -> Any:
        if len(location) > MAX_DEPTH:
            raise self._error(event, f"the config is nested more than {MAX_DEPTH} levels deep.")
        self._lines.setdefault(location, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                advice = "If it is a pattern, put it in quotes."
                raise self._error(event, f"*{event.anchor} names no anchor above it. {advice}")
            value, size = self._anchors[str(event.anchor)]
            self._spend(event, size)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"the YAML tag {event.tag!r} is not supported. Remove it.")
        before = self._count
        self._spend(event, 1)
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(location)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = enumerate(self._until(yaml.SequenceEndEvent))
            value = [self._value(item, (*location, index)) for index, item in items]
        else:
            self._spend(event, len(event.value) // 64)  # an alias repeats long text, too
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _spend(self, event: Any, values: int) -> None:
        self._count += values
        if self._count > MAX_VALUES:
            message = f"the config has more than {MAX_VALUES:,} values, with aliases expanded."
            raise self._error(event, message)

    def _mapping(self, location: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be plain text. Quote values that hold { or [.")
            key, here = event.value, (*location, event.value)
            if key in mapping:
                first = self._lines[here]
                raise self._error(event, f"{key!r} is repeated from line {first}. Keep one.")
            self._lines[here] = event.start_mark.line + 1  # type: ignore[union-attr]
            mapping[key] = self._value(next(self._events), here)
            if key == "<<":
                mapping[key] = self._merged(event, mapping[key])
        inherited: dict[str, Any] = mapping.pop("<<", {})
        return inherited | mapping

    def _merged(self, event: Any, value: Any) -> dict[str, Any]:
        parts = value if isinstance(value, list) else [value]
        if not all(isinstance(part, dict) for part in parts):
            raise self._error(event, '"<<" merges mappings only.')
        return {key: item for part in reversed(parts) for key, item in part.items()}
