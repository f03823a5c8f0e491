"""What several declarations have in common."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from sqmon.measures.measure import RATIO_BUCKETS, ROLES, Measure
from sqmon.measures.window import Window

if TYPE_CHECKING:
    from sqmon.dsp.arrays import Float32Array
    from sqmon.measures.algorithms.envelopes import Envelopes, EnvelopeTrack
    from sqmon.measures.algorithms.framewise import FrameMeasure

SEGMENTAL_BUCKETS = (-10, -5, -2.5, 0, 2.5, 5, 7.5, 10, 12.5, 15, 20, 25, 30, 35)
CORRELATION_BUCKETS = (
    0.1,
    0.3,
    0.5,
    0.6,
    0.7,
    0.75,
    0.8,
    0.85,
    0.9,
    0.925,
    0.95,
    0.97,
    0.98,
    0.99,
    1,
)


def frame_measure(kernel: str, *, key: str, **fields: Any) -> Measure:
    """Declare the mean of a value for each frame. `kernel` names a `FrameMeasure` to import."""
    frames = cache(lambda: (resolve_name(kernel),))

    def score(window: Window) -> float:
        mean, window.frames[key] = _pooling()(window, frames()[0])
        return mean

    return Measure(key, score=score, frames=frames, per_frame=True, inline=True, **fields)


def pooled(window: Window, measure: "FrameMeasure") -> float:
    return _pooling()(window, measure)[0]


@cache  # an import statement takes microseconds each time that it runs
def _pooling() -> "Callable[[Window, FrameMeasure], tuple[float, Float32Array]]":
    from sqmon.measures.algorithms.framewise import pool_window

    return pool_window


def ratio(**fields: Any) -> Measure:
    """Declare a ratio of energies."""
    return Measure(unit="dB", worst=-100, best=100, buckets=RATIO_BUCKETS, inline=True, **fields)


def envelopes(window: Window) -> "Envelopes":
    track: EnvelopeTrack | None = window.history.get(envelopes)
    if track is None:
        from sqmon.measures.algorithms import envelopes as algorithm

        track = window.history[envelopes] = algorithm.EnvelopeTrack(window.sample_rate)
    twin = window.on_reference.get(envelopes)
    result = track.advance(window.reference, window.processed, window.start, twin)
    window.on_reference[envelopes] = track
    return result


def separation(window: Window) -> tuple[float, float]:
    """Return SIR and SAR."""
    from sqmon.measures.algorithms.bss import sir_sar

    assert window.input is not None
    return sir_sar(window.reference, window.processed, window.input)


def improvement(of: Measure, largest: float, **fields: Any) -> Measure:
    """Declare the output's score less the input's."""

    def score(window: Window) -> float:
        # Clamped, since two infinite ratios have no difference.
        return of.clamp(window.score(of)) - of.clamp(window.shared(_unprocessed).score(of))

    return Measure(
        f"{of.key}_improvement",
        f"{of.title} improvement",
        of.unit,
        -largest,
        largest,
        score,
        needs=ROLES,
        order=900 + of.order // 10,
        inline=True,
        longest_whole=of.longest_whole,
        improvement_of=of,
        **fields,
    )


def _unprocessed(window: Window) -> Window:
    assert window.input is not None
    exact_from = window.input_exact_from
    return Window(
        window.reference,
        window.input,
        window.sample_rate,
        pesq_mode=window.pesq_mode,
        aligned=window.aligned if exact_from is None else window.start >= exact_from,
        exact_from=window.exact_from if exact_from is None else exact_from,
        start=window.start,
        history=window.carried(_unprocessed, dict),
        on_reference=window.on_reference,
    )
