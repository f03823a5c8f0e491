"""What a `Monitor` tells its caller: its status at any time."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from sqmon.dsp.arrays import Float32Array
from sqmon.measures.rates import PesqMode
from sqmon.stream.diagnosis.impairments import Impairment as Impairment
from sqmon.wire import PacketCounts, Role


class State(StrEnum):
    WARMING_UP = "warming_up"
    SCORING = "scoring"
    NO_SPEECH = "no_speech"
    MUTED = "muted"
    NO_OUTPUT = "no_output"
    UNALIGNED = "unaligned"
    STALLED = "stalled"
    ENDED = "ended"


# Until Python 3.12, a member is many times slower to reach through its class.
WARMING_UP, SCORING, NO_SPEECH, MUTED, NO_OUTPUT, UNALIGNED, STALLED, ENDED = State
FAULTS = frozenset({MUTED, NO_OUTPUT, UNALIGNED})


class Verdict(StrEnum):
    """How a stream or a call is doing, from the most to the least urgent."""

    FAULT = "fault"
    DEGRADED = "degraded"
    HEALTHY = "healthy"
    IDLE = "idle"


class ScoreTrouble(StrEnum):
    """Why the score that a stream is judged by degrades it."""

    UNDER_FLOOR = "under_floor"
    QUALITY_DROP = "quality_drop"
    WORSE_THAN_INPUT = "worse_than_input"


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
    scores: Mapping[str, float] = {}  # by key of a measure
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
    verdict: Verdict = Verdict.IDLE
    causes: tuple[str, ...] = ()  # a fault state, or impairments and then a `ScoreTrouble`
    verdict_since: float | None = None  # on the caller's clock
    judge: str | None = None  # the key of the score that the verdict goes by
    baseline: float | None = None  # of that score
    advice: str | None = None  # on the set-up, in a sentence
    concealed_seconds: float = 0.0
    lost_speech_ratio: float | None = None  # of an enhancer's recent input
    labels: Mapping[str, str] = {}  # the sender's
    rtp: Mapping[Role, PacketCounts] = {}


class WindowAudio(NamedTuple):
    """The latest window as it is scored: aligned, and with long pauses shortened."""

    sample_rate: int
    audio: Mapping[Role, Float32Array]  # of equal lengths
