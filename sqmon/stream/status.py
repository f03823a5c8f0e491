"""What a `Monitor` tells its caller: its status at any time, and events as they settle."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from sqmon.dsp.arrays import Float32Array
from sqmon.measures.table import PesqMode
from sqmon.wire import Role


class State(StrEnum):
    WARMING_UP = "warming_up"
    SCORING = "scoring"
    NO_SPEECH = "no_speech"
    MUTED = "muted"
    NO_OUTPUT = "no_output"
    UNALIGNED = "unaligned"
    STALLED = "stalled"
    ENDED = "ended"


FAULTS = frozenset({State.MUTED, State.NO_OUTPUT, State.UNALIGNED})


class Impairment(StrEnum):
    DROPOUTS = "dropouts"
    CLIPPING = "clipping"
    NOISE = "noise"
    BAND_LIMITED = "band_limited"
    LEVEL = "level"
    BYPASSED = "bypassed"
    NOISY_REFERENCE = "noisy_reference"


MEANINGS: Mapping[State | Impairment, str] = {
    State.WARMING_UP: "waiting for enough speech to score",
    State.SCORING: "speech is being scored",
    State.NO_SPEECH: "nobody is speaking",
    State.MUTED: "the reference speaks, but the output is dead",
    State.NO_OUTPUT: "the reference speaks, but no processed audio is arriving",
    State.UNALIGNED: "the two sides are not the same speech within max_delay",
    State.STALLED: "no reference audio is arriving",
    State.ENDED: "the sender ended the stream",
    Impairment.DROPOUTS: "parts of the speech are missing from the output",
    Impairment.CLIPPING: "the output is clipped",
    Impairment.NOISE: "the path adds noise",
    Impairment.BAND_LIMITED: "the output has lost its high frequencies",
    Impairment.LEVEL: "the output is much louder or quieter than the reference",
    Impairment.BYPASSED: "the input is noisy and the output is no cleaner",
    Impairment.NOISY_REFERENCE: (
        "the reference is noisy, so removing noise lowers the scores; "
        "send an enhancer's noisy signal in the input role"
    ),
}


class Signal(NamedTuple):
    """One role's recent audio. None is a value not known yet."""

    level_dbfs: float | None = None
    noise_floor_dbfs: float | None = None
    bandwidth_hertz: float | None = None
    clipped_ratio: float | None = None


class Transport(NamedTuple):
    """One role's totals since the stream appeared."""

    received_seconds: float = 0.0
    lost_seconds: float = 0.0
    duplicates: int = 0  # messages whose positions had already passed
    reordered: int = 0  # messages that came out of order, in time to be used
    restarts: int = 0


class Status(NamedTuple):
    """A stream now. What has no current value is None or absent, and every number is finite."""

    state: State = State.WARMING_UP
    scores: Mapping[str, float] = {}  # by key of `table.SCORES`
    scored_at: float | None = None  # on the caller's clock
    analysis_rate: int | None = None
    pesq_mode: PesqMode | None = None
    delay_seconds: float | None = None
    clock_drift_ppm: float | None = None
    polarity: int | None = None  # 1, or -1 for an inverted output
    gain_db: float | None = None
    noise_reduction_db: float | None = None
    signals: Mapping[Role, Signal] = {}
    impairments: Mapping[Impairment, bool] = {}
    transport: Mapping[Role, Transport] = {}
    speech_seconds: float = 0.0
    dropout_seconds: float = 0.0
    delay_steps: int = 0


class WindowAudio(NamedTuple):
    """The latest window as it is scored: aligned, and with long pauses shortened."""

    sample_rate: int
    audio: Mapping[Role, Float32Array]  # of equal lengths


@dataclass(frozen=True, slots=True)
class WindowScored:
    """`scores` holds what this window computed; `frames`, the frame values that are new in it.

    With `fault` set, the scores are the worst of each scale.
    """

    end_seconds: float  # the reference's position at the end of the window
    scores: Mapping[str, float]
    frames: Mapping[str, Float32Array] = field(default_factory=dict)
    fault: State | None = None


@dataclass(frozen=True, slots=True)
class WindowSkipped:
    """A window, or the named measures of it, gave no score."""

    end_seconds: float
    reason: str  # one of SKIP_REASONS
    measures: tuple[str, ...] = ()
    detail: str = ""


SKIP_REASONS = ("no_speech", "overload", "error")


@dataclass(frozen=True, slots=True)
class DelayChanged:
    """The delay was found (`before` is None), or it stepped.

    Unless the roles are of the `same_run`, it includes the difference of their senders' clocks.
    """

    before: float | None
    after: float
    same_run: bool = True


@dataclass(frozen=True, slots=True)
class StateChanged:
    before: State
    after: State


@dataclass(frozen=True, slots=True)
class ImpairmentChanged:
    kind: Impairment
    present: bool


@dataclass(frozen=True, slots=True)
class BlockRejected:
    reason: str  # "samples" or "position"
    detail: str


Event = (
    WindowScored | WindowSkipped | DelayChanged | StateChanged | ImpairmentChanged | BlockRejected
)
