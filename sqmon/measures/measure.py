"""The declaration of a measure, which config, metrics, page, dashboards and verdicts all read."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING

from sqmon.errors import ConfigError, SqmonError
from sqmon.measures.rates import HIGHEST_RATE, LOWEST_RATE

if TYPE_CHECKING:
    from sqmon.measures.algorithms.framewise import FrameMeasure
    from sqmon.measures.window import Window

ROLES = ("reference", "processed", "input")
DECIBEL_LIMIT = 100.0
GRADES = ((4.5, "excellent"), (3.5, "good"), (2.5, "fair"), (1.5, "poor"), (float("-inf"), "bad"))

# Bounds crowd where working codecs score, so that a quantile moves when quality does.
MOS_BUCKETS = (1, 1.5, 2, 2.5, 2.75, 3, 3.25, 3.5, 3.75, 4, 4.1, 4.2, 4.3, 4.4, 4.5, 4.75, 5)
RATIO_BUCKETS = (-30, -20, -10, -5, 0, 5, 10, 15, 20, 25, 30, 40, 60, 100)


@dataclass(frozen=True, slots=True, eq=False)
class Measure:
    """A score of a window of audio. docs/plugins.md describes each field.

    `worst` and `best` bound the scale. A stream with a fault publishes `worst`.
    """

    key: str
    title: str
    unit: str
    worst: float
    best: float
    score: "Callable[[Window], float]"
    needs: tuple[str, ...] = ("reference", "processed")
    sample_rate: int | None = None
    step: float | None = None
    _: KW_ONLY
    least_window: float = 0.5  # seconds
    buckets: tuple[float, ...] = ()
    # To judge by it: the score that is too poor, and the fall from a baseline that is too large.
    floor: float | None = None
    drop: float | None = None
    trust: int = 0  # of a stream's scores, the most trusted is judged by
    family: str | None = None  # measures that share work, and are named together
    extra: str | None = None
    imports: tuple[str, ...] = ()  # that the extra brings

    # For measures that come with sqmon.
    order: int = 1000
    default: bool = False
    inline: bool = False  # takes milliseconds and frees the GIL, so it runs in the stream's turn
    step_setting: str | None = None  # names the setting that takes the place of `step`
    frames: "Callable[[], tuple[FrameMeasure, ...]] | None" = None  # that it pools
    per_frame: bool = False  # it pools one, whose values are exported too
    mode_floors: Mapping[str, float] = field(default_factory=dict)  # if `pesq_mode` sets its scale
    longest_whole: float = math.inf  # seconds; longer files are pooled over windows
    takes_unequal: bool = False  # it is defined on signals of different lengths
    needs_waveform: bool = False  # it underrates vocoders and neural codecs
    licensed: bool = False  # it never runs unless it is named
    improvement_of: "Measure | None" = None

    def __post_init__(self) -> None:
        needs = {self.needs} if isinstance(self.needs, str) else set(self.needs)
        rate = self.sample_rate
        for holds, rule in (
            (re.fullmatch("[a-z][a-z0-9_]*", self.key), "key must be lower-case letters, 0-9 or _"),
            (callable(self.score), "score must be a function of a sqmon.Window"),
            (
                0 < abs(self.best - self.worst) < math.inf,
                "worst and best must be finite and differ",
            ),
            (needs <= set(ROLES), f"needs may hold only {', '.join(ROLES)}"),
            (
                rate is None or (isinstance(rate, int) and LOWEST_RATE <= rate <= HIGHEST_RATE),
                f"sample_rate must be None, or {LOWEST_RATE} to {HIGHEST_RATE}",
            ),
            (self.step is None or self.step > 0, "step must be None, or seconds above 0"),
            ([*self.buckets] == sorted({*self.buckets}), "buckets must rise"),
        ):
            if not holds:
                raise ConfigError(f"measure {self.key!r}: {rule}.")
        object.__setattr__(self, "needs", tuple(r for r in ROLES if r in {*needs, "processed"}))
        object.__setattr__(self, "buckets", tuple(self.buckets) or self._usual_buckets())

    @property
    def higher_is_better(self) -> bool:
        return self.best > self.worst

    @property
    def has_mode(self) -> bool:
        return bool(self.mode_floors)

    @property
    def metric(self) -> str:
        """The metric's name without `sqmon_`."""
        unit = self.unit.lower()
        return f"{self.key}_{unit}" if unit in ("db", "mos") else self.key

    @property
    def installed(self) -> bool:
        return all(map(find_spec, self.imports))

    def require(self) -> None:
        """Raise `SqmonError` unless what it needs is installed."""
        if not self.installed:
            raise SqmonError(
                f'{self.title} needs the "{self.extra}" extra. '
                f'In the sqmon checkout, run: pip install ".[{self.extra}]"'
            )

    def can_score(self, *, reference: bool, input: bool) -> bool:
        """Whether the output is enough for it, with or without the other two roles."""
        return (reference or "reference" not in self.needs) and (input or "input" not in self.needs)

    def clamp(self, value: float) -> float:
        """Bound a decibel value for metrics and reports."""
        is_beyond = self.unit == "dB" and abs(value) > DECIBEL_LIMIT
        return math.copysign(DECIBEL_LIMIT, value) if is_beyond else value

    def floor_in(self, mode: str | None) -> float | None:
        return self.mode_floors.get(mode or "", self.floor)

    @property
    def least_drop(self) -> float:
        return self.drop or abs(self.best - self.worst) / 8

    def shortfall(self, score: float, against: float) -> float:
        """How much worse `score` is than `against`, whichever way the scale runs."""
        return against - score if self.higher_is_better else score - against

    def _usual_buckets(self) -> tuple[float, ...]:
        low, high = sorted((self.worst, self.best))
        if self.unit == "MOS" and 0 <= low < high <= 5:
            return MOS_BUCKETS
        return tuple(float(f"{low + (high - low) * step / 20:.6g}") for step in range(21))


def grade(mos: float) -> str:
    """Name the nearest point of the five-point listening quality scale."""
    return next(name for least, name in GRADES if mos >= least)
