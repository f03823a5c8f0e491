"""Score the successive windows of a live stream, computing each frame once."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqmon.dsp.arrays import BoolArray, Float32Array
from sqmon.errors import MeasureError
from sqmon.measures.rates import PesqMode
from sqmon.measures.registry import SCORES
from sqmon.measures.window import Window


class WindowResult(NamedTuple):
    """Each key is in `scores` or in `failures`."""

    scores: dict[str, float]  # finite, and clamped for reports
    frames: dict[str, Float32Array]  # the pooled frame values that no earlier window held
    failures: dict[str, Exception]


def score_window(window: Window, keys: Iterable[str]) -> WindowResult:
    """A measure that fails costs only that measure."""
    scores, failures = {}, {}
    window.measures = tuple(map(SCORES.__getitem__, keys))
    for measure in window.measures:
        try:
            value = measure.clamp(window.score(measure))
            if not math.isfinite(value):
                raise MeasureError(f"{measure.title} came out as {value}.")
            scores[measure.key] = value
        except (Exception, SystemExit) as error:
            window.frames.pop(measure.key, None)
            failures[measure.key] = (
                error if isinstance(error, Exception) else MeasureError(f"it called {error!r}")
            )
    return WindowResult(scores, window.frames, failures)


class SlidingScorer:
    """Scores one stream, from one thread at a time. Between calls it holds no audio."""

    def __init__(
        self, rate: int, pesq_mode: PesqMode | None = None, *, may_move: bool = False
    ) -> None:
        self._rate, self._pesq_mode, self._may_move = rate, pesq_mode, may_move
        self._history: dict[Any, Any] = {}

    def window(
        self,
        start: int,
        reference: Float32Array,
        processed: Float32Array,
        input: Float32Array | None = None,
        speaking: BoolArray | None = None,
        aligned: bool = False,
        exact_from: float = math.inf,
    ) -> Window:
        """Return the window that begins at sample `start` of the stream, for `score_window`.

        The audio at a position must never change, nor whether it is speech. Windows may overlap or
        leave gaps, and their measures may vary. Frames lie at multiples of their hop from
        position 0.
        """
        return Window(
            reference,
            processed,
            self._rate,
            input,
            speaking=speaking,
            pesq_mode=self._pesq_mode,
            aligned=aligned,
            exact_from=exact_from,
            live=True,
            may_move=self._may_move,
            start=start,
            history=self._history,
        )
