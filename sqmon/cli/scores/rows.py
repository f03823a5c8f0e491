"""What is known about a pair once it has been scored, and thresholds on that."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple

from sqmon.errors import ConfigError
from sqmon.export.clip_format import Clip
from sqmon.measures.table import IMPROVEMENTS, SCORES, PesqMode, parse_keys
from sqmon.stream.status import WindowScored


@dataclass(slots=True)
class Row:
    """A pair's results. Every score is finite, and a row with an `error` has none."""

    reference: Path | None
    processed: Path | None
    scores: dict[str, float] = field(default_factory=dict)
    delay_seconds: float | None = None
    delay_steps: Sequence[tuple[float, float]] = ()
    pesq_mode: PesqMode | None = None
    timeline: list[WindowScored] | None = None
    clip: Clip | None = None
    notes: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    error: str | None = None


def clamped(scores: Mapping[str, float]) -> dict[str, float]:
    return {key: SCORES[key].clamp(float(value)) for key, value in scores.items()}


def keys_in(scores: Iterable[Mapping[str, float]]) -> list[str]:
    """Return the keys that any of the mappings has, in table order."""
    present = set[str]().union(*scores)
    return [key for key in SCORES if key in present]


def summarise(rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    """Return the mean, least and greatest of each measure over the rows that have it."""
    columns = {
        key: [row.scores[key] for row in rows if key in row.scores]
        for key in keys_in(row.scores for row in rows)
    }
    return {
        "mean": {key: fmean(values) for key, values in columns.items()},
        "min": {key: min(values) for key, values in columns.items()},
        "max": {key: max(values) for key, values in columns.items()},
    }


class Threshold(NamedTuple):
    kind: Literal["min", "max"]
    key: str
    limit: float

    @property
    def measure(self) -> str:
        """The measure that must be scored for this threshold."""
        return self.key.removesuffix("_improvement")

    def miss(self, scores: Mapping[str, float]) -> str | None:
        """Say how the scores miss the threshold, if they do."""
        if (value := scores.get(self.key)) is None:
            return f"{self.key} has no value to hold against --{self.kind} {self.limit:g}"
        if self.kind == "min" and value < self.limit:
            return f"{self.key} is {value:.6g}, below the minimum of {self.limit:g}"
        if self.kind == "max" and value > self.limit:
            return f"{self.key} is {value:.6g}, above the maximum of {self.limit:g}"
        return None


def parse_thresholds(kind: Literal["min", "max"], texts: Iterable[str]) -> list[Threshold]:
    """Read `pesq=3.5` or `pesq=3.5,stoi=0.9`."""
    thresholds = []
    for text in texts:
        for part in text.split(","):
            name, _, number = part.partition("=")
            key = name.strip().lower().replace("-", "_")
            try:
                limit = float(number)
            except ValueError:
                limit = math.nan
            if not (key and math.isfinite(limit)):
                raise ConfigError(f'--{kind} is "{text}", but must be KEY=NUMBER, as in pesq=3.5.')
            keys = (key,) if key in IMPROVEMENTS else parse_keys(name)
            thresholds += [Threshold(kind, key, limit) for key in keys]
    return thresholds
