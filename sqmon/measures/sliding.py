"""Score the successive windows of a live stream, computing each frame once."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from sqmon.dsp.arrays import BoolArray, Float32Array
from sqmon.errors import ScoringError
from sqmon.measures.excerpt import Excerpt, History
from sqmon.measures.table import SCORES, PesqMode


class WindowResult(NamedTuple):
    """Each key is in `scores` or in `failures`."""

    scores: dict[str, float]  # finite, and clamped for reports
    frames: dict[str, Float32Array]  # the pooled frame values that no earlier window held
    failures: dict[str, Exception]


class SlidingScorer:
    """Scores one stream, from one thread at a time. Between calls it holds no audio."""

    def __init__(
        self, rate: int, pesq_mode: PesqMode | None = None, *, steady: bool = False
    ) -> None:
        self._rate, self._pesq_mode, self._steady = rate, pesq_mode, steady
        self._history = History()

    def score(
        self,
        keys: Iterable[str],
        start: int,
        reference: Float32Array,
        processed: Float32Array,
        input: Float32Array | None = None,
        speaking: BoolArray | None = None,
        aligned: bool = False,
    ) -> WindowResult:
        """Score the window that begins at sample `start` of the stream.

        The audio at a position must never change. Windows may overlap or leave gaps, and `keys`
        may vary. Frames lie at multiples of their hop from position 0. `input` may cover only the
        last part of the window, and `speaking` marks the window's 5 ms cells that are to be pooled.
        `aligned` spares PESQ its own search for the delay.
        """
        keys = tuple(keys)
        excerpt = Excerpt(
            reference,
            processed,
            self._rate,
            keys=keys,
            input=input,
            speaking=speaking,
            pesq_mode=self._pesq_mode,
            aligned=aligned,
            steady=self._steady,
            start=start,
            history=self._history,
        )
        result = WindowResult({}, {}, {})
        for key in keys:
            measure = SCORES[key]
            try:
                value = measure.clamp(excerpt.score(key))
                if not math.isfinite(value):
                    raise ScoringError(f"{measure.title} came out as {value}.")
                if measure.per_frame:
                    result.frames[key] = excerpt.new_frames(key)
                result.scores[key] = value
            except Exception as error:  # a measure that fails costs only that measure
                result.failures[key] = error
        return result
