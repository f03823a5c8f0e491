"""The audio that a measure is given, and the work that measures share on it."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from sqmon.errors import MeasureError, ScoringError
from sqmon.measures.rates import PesqMode, default_pesq_mode

if TYPE_CHECKING:
    from sqmon.dsp.arrays import BoolArray, Float32Array
    from sqmon.dsp.framing import Signal
    from sqmon.measures.checks import Pair
    from sqmon.measures.measure import Measure

Result = TypeVar("Result")
_NOT_YET: Any = object()


@dataclass(slots=True, eq=False)
class Window:
    """Aligned mono signals of one length, with full scale at 1.0.

    `reference` and `input` are None where there is no such signal. The rest is for sqmon's own
    measures, whose `input` may cover only the last part of the window.
    """

    reference: "Signal"
    processed: "Signal"
    sample_rate: int
    input: "Signal | None" = None
    _: KW_ONLY
    measures: "tuple[Measure, ...]" = ()  # that will be asked for, so that one pass serves all
    speaking: "BoolArray | None" = None  # the 5 ms cells whose frames are pooled
    wide: "Window | None" = None  # the same span at a higher rate, from the audio as it was sent
    pesq_mode: PesqMode | None = None
    aligned: bool = False  # the delay is zero to the sample throughout
    exact_from: float = math.inf  # if it is not: the position from which it is
    input_exact_from: int | None = None  # the same for the input, if that is known apart
    live: bool = False
    may_move: bool = False  # where it starts is arbitrary
    start: int = 0  # the position of its first sample in the stream
    history: dict[Any, Any] = field(default_factory=dict)  # from the stream's last window; no audio
    on_reference: dict[Any, Any] = field(default_factory=dict)  # work that any output could share
    done: dict[Any, Any] = field(default_factory=dict, init=False)  # work on this window alone
    frames: "dict[str, Float32Array]" = field(default_factory=dict, init=False)  # see WindowResult

    @property
    def pair(self) -> "Pair":
        from sqmon.measures.checks import Pair

        return Pair(self.reference, self.processed, self.sample_rate)

    @property
    def mode(self) -> PesqMode:
        return self.pesq_mode or default_pesq_mode(self.sample_rate)

    def shared(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Return `work(window, *arguments)`, which is done once however many measures ask."""
        result: Result = self.done.get(name := (work, arguments), _NOT_YET)
        if result is _NOT_YET:
            result = self.done[name] = work(self, *arguments)
        return result

    def carried(self, name: object, make: Callable[[], Result]) -> Result:
        """Return what the stream's last window kept under this name, or else a new one."""
        if name not in self.history:
            self.history[name] = make()
        kept: Result = self.history[name]
        return kept

    def score(self, measure: "Measure") -> float:
        """Return a measure's score, unclamped. What is no number raises `MeasureError`."""
        window = self
        if "reference" in measure.needs and _require_signal not in self.done:
            _require_signal(self.reference)
            self.done[_require_signal] = True
        if "input" in measure.needs:
            if self.input is None or not len(self.input):
                raise ScoringError("this measure needs the input signal, and there is none.")
            if len(self.input) < len(self.processed):
                window = self.shared(_where_input_is)
        if not measure.inline:
            window = window.shared(_copy_for, measure.family or measure.key, measure.sample_rate)
        if math.isnan(value := float(measure.score(window))):
            raise MeasureError(f"{measure.title} came out as NaN.")
        return value

    def detached(self, rate: int | None) -> "Window":
        """Return a copy that holds only what a measure at this rate reads, for another process."""
        source = self.wide if self.wide and (rate or 0) > self.sample_rate else self
        reference, noisy = source.reference, source.input
        return Window(
            reference if reference is None else reference.copy(),
            source.processed.copy(),
            source.sample_rate,
            noisy if noisy is None else noisy.copy(),
            pesq_mode=self.pesq_mode,
            live=self.live,
        )


def _require_signal(reference: "Signal") -> None:
    from sqmon.measures.checks import require_signal

    require_signal(reference)


def _where_input_is(window: Window) -> Window:
    assert window.input is not None
    tail = slice(len(window.processed) - len(window.input), None)
    return replace(
        window,
        reference=window.reference if window.reference is None else window.reference[tail],
        processed=window.processed[tail],
        wide=window.wide and _where_input_is(window.wide),
        speaking=None,
        start=0,
        history={},
        on_reference={},
    )


def _copy_for(window: Window, _owner: str, rate: int | None) -> Window:
    """Whatever a measure does to its audio, no other sees it."""
    from sqmon.dsp.resample import resample

    copy = window.detached(rate)
    if copy.input is not None and len(copy.input) < len(copy.processed):
        copy.input = None
    for role in ("reference", "processed", "input") if rate else ():
        if (signal := getattr(copy, role)) is not None:
            setattr(copy, role, resample(signal, copy.sample_rate, rate or 0))
    copy.sample_rate = rate or copy.sample_rate
    return copy
