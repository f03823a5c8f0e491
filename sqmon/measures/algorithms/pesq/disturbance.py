"""From Bark densities to the raw score: frame disturbances and their aggregation over time."""

import math
from collections.abc import Callable

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.jit import brief_kernel, inner_kernel, kernel, plain_int
from sqmon.dsp.lanes.fft import FftPlan
from sqmon.measures.algorithms.pesq.axis import GUARD, TAIL, Axis, divide
from sqmon.measures.algorithms.pesq.bad_intervals import (
    Aligned,
    find_bad_intervals,
    realign,
    room_for_intervals,
)
from sqmon.measures.algorithms.pesq.hearing import (
    ASYMMETRIC,
    EMPHASIS,
    HOP,
    SYMMETRIC,
    Ear,
    Spectra,
    equalise,
    lower_disturbances,
)
from sqmon.measures.algorithms.pesq.shifts import find_shifts, shift_plan
from sqmon.measures.algorithms.pesq.utterances import Segments

_BEST_SCORE, _SYMMETRIC_WEIGHT, _ASYMMETRIC_WEIGHT = 4.5, 0.1, 0.0309
_CEILING = 45.0  # of a frame's disturbance
LOWEST_SCORE = _BEST_SCORE - (_SYMMETRIC_WEIGHT + _ASYMMETRIC_WEIGHT) * _CEILING
_SPLIT_SECOND = 20  # frames


def score_densities(
    ear: Ear,
    axis: Axis,
    densities: tuple[Float32Array, Float32Array],
    frames: tuple[int, int],
    segments: Segments,
    signals_for: Callable[[np.ndarray], Aligned],
) -> float:
    """Return the raw score of the frames [first, stop). The degraded densities are spoilt.

    Only bad intervals need the signals: `signals_for` is given them, and may set their shifts.
    """
    first, stop = frames
    spectra = *densities, np.empty(len(ear.thresholds), np.float32)
    disturbances, intervals = np.empty((3, stop)), room_for_intervals(stop)
    if count := _compare(ear, axis, spectra, segments, disturbances, intervals):
        intervals = intervals[:count]
        plan, pair = shift_plan(axis.block), signals_for(intervals)
        _retry(ear, plan, pair, spectra, intervals, disturbances)
    nominal_frames = (axis.extent - TAIL * axis.block) // (HOP * axis.block) - 1
    return _conclude(disturbances, first, nominal_frames)


@kernel
def _compare(
    ear: Ear,
    axis: Axis,
    spectra: Spectra,
    segments: Segments,
    disturbances: FloatArray,
    intervals: np.ndarray,
) -> int:
    """Write the response, the frames' disturbances, and the bad intervals, which are counted."""
    (clean, degraded, response), frames = spectra, disturbances.shape[1]
    equalise(ear, clean, degraded, axis.extent // (HOP * axis.block) - 1, response)
    for frame in range(frames):
        disturbances[SYMMETRIC, frame] = disturbances[ASYMMETRIC, frame] = math.inf
    lower_disturbances(ear, spectra, plain_int(0), frames, disturbances)
    _excuse_repeats(axis.block, segments, disturbances)
    return find_bad_intervals(disturbances[SYMMETRIC], intervals)


@inner_kernel
def _excuse_repeats(block: int, segments: Segments, disturbances: FloatArray) -> None:
    """Where the delay falls by more than a hop, clear the frames that were compared twice."""
    hop = HOP * block
    for index in range(1, segments.size):
        before, after = segments[index - 1], segments[index]
        fall, start = before.delay - after.delay, (after.start - GUARD) * block
        if fall > hop:
            first = min(start + after.delay, (before.stop - GUARD) * block + before.delay)
            stop = min(divide(start + fall, hop) + 2, disturbances.shape[1] - 1)
            for frame in range(max(first, 0) // hop, stop):
                disturbances[SYMMETRIC, frame] = disturbances[ASYMMETRIC, frame] = 0.0


@inner_kernel
def _aggregate(values: FloatArray, first: int, nominal_frames: int) -> float:
    """The L6 norm over each split second, then the L2 norm over those.

    Beyond 16 s, later split seconds weigh more.
    """
    recency = min((nominal_frames - 1000) / 5500, 0.5) if values.size > 1000 else 0.0
    squares = weights = 0.0
    for start in range(first, values.size, _SPLIT_SECOND // 2):
        sixth_powers = 0.0
        for frame in range(start, min(start + _SPLIT_SECOND, values.size)):
            square = values[frame] * values[frame]
            sixth_powers += square * square * square
        weight = 1 - recency + recency * (start - first) / nominal_frames
        squares += weight * weight * (sixth_powers / _SPLIT_SECOND) ** (1 / 3)
        weights += weight * weight
    return math.sqrt(squares / weights)


@kernel
def _retry(
    ear: Ear,
    plan: FftPlan,
    pair: Aligned,
    spectra: Spectra,
    intervals: np.ndarray,
    disturbances: FloatArray,
) -> None:
    find_shifts(plan, pair, intervals)
    realign(ear, pair, intervals, spectra, disturbances)


@brief_kernel
def _conclude(disturbances: FloatArray, first: int, nominal_frames: int) -> float:
    """Sum the disturbances from the `first` frame on."""
    symmetric, asymmetric = disturbances[SYMMETRIC], disturbances[ASYMMETRIC]
    for frame in range(symmetric.size):
        emphasis = disturbances[EMPHASIS, frame]
        symmetric[frame] = min(emphasis * symmetric[frame], _CEILING)
        asymmetric[frame] = min(emphasis * asymmetric[frame], _CEILING)
    loss = _SYMMETRIC_WEIGHT * _aggregate(symmetric, first, nominal_frames)
    loss += _ASYMMETRIC_WEIGHT * _aggregate(asymmetric, first, nominal_frames)
    return _BEST_SCORE - loss
