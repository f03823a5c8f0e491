"""A dense layer, a gated recurrent unit and two more layers, run on a quarter second at a time."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sqmon.dsp.arrays import Float32Array, cache_aligned
from sqmon.dsp.jit import brief_kernel, inlined_kernel, inner_kernel, plain_int
from sqmon.dsp.lanes.fft import FftPlan
from sqmon.dsp.lanes.functions import exp2
from sqmon.dsp.lanes.vector import (
    LANES,
    Lanes,
    broadcast,
    lane,
    load,
    maximum,
    minimum,
    splat,
    store,
)
from sqmon.dsp.voice.features import FEATURES, MEMORY, describe, framing

# The columns of a frame's probabilities.
TALKING = 0  # someone is in the middle of a phrase, however softly
AUDIBLE = 1  # speech within 20 dB of its level, and not buried in noise
DOMINANT = 2  # loud speech, above any noise
MUSIC = 3  # music, and nobody has just spoken
OUTPUTS = 4

WIDTH, STATE, HEAD = 64, 32, 32  # the sizes of the layers, in whole blocks
AHEAD = 2  # a frame is judged with the state of this many frames later, and of the span's last
WEIGHTS = Path(__file__).with_name("weights.npy")
_BLOCK = 4 * LANES
_ROW = 3 * STATE  # room for one frame's values in any layer
_ROOM = LANES * _ROW


@cache
def _design(rate: int) -> tuple[Any, Any, Float32Array, Float32Array]:
    """Return `_hear`'s first arguments. Named tuples would be slow to pass.

    The weights are layer after layer: the biases, and then a row for each input.
    """
    plan, pitch_plan, window = framing(rate)
    return tuple(plan), tuple(pitch_plan), window, cache_aligned(np.load(WEIGHTS))


class VoiceDetector:
    """Hears one signal at 8 or 16 kHz, in consecutive spans of a quarter of a second."""

    def __init__(self) -> None:
        self._memory = cache_aligned(np.zeros(MEMORY + STATE))

    def hear(self, samples: Float32Array, rate: int) -> Float32Array:
        """Return the probabilities of the eight frames that end `samples`.

        They reach 17 ms back into the span before, and take what is missing for silence.
        """
        probabilities = np.empty((LANES, OUTPUTS), np.float32)
        _hear(*_design(rate), samples, self._memory, probabilities)
        return probabilities


@brief_kernel
def _hear(
    spectrum: Any,
    pitch: Any,
    window: Float32Array,
    weights: Float32Array,
    samples: Float32Array,
    memory: Float32Array,
    probabilities: Float32Array,
) -> None:
    plan, pitch_plan = FftPlan(*spectrum), FftPlan(*pitch)
    work = np.empty(2 * plan.size * LANES, np.float32)
    features = np.empty(FEATURES * LANES, np.float32)
    describe(plan, pitch_plan, window, samples, memory, work, features)
    _infer(weights, features, memory[MEMORY:], work, probabilities)


@inner_kernel
def _infer(
    weights: Float32Array,
    features: Float32Array,
    state: Float32Array,
    work: Float32Array,
    probabilities: Float32Array,
) -> None:
    """Each layer takes all frames before the next, while its weights are in the cache."""
    inputs, hidden, fresh = work[:_ROOM], work[_ROOM:], work[2 * _ROOM :]
    kept, states = work[3 * _ROOM :], work[4 * _ROOM :]
    every, one = plain_int(LANES), plain_int(1)
    for frame in range(LANES):
        for row in range(FEATURES):
            inputs[frame * _ROW + row] = features[row * LANES + frame]
    used = _dense(weights, (FEATURES, WIDTH), every, inputs, hidden, 0.0)
    used += _dense(weights[used:], (WIDTH, 3 * STATE), every, hidden, fresh, -np.inf)
    recurrent = weights[used:]
    for frame in range(LANES):
        size = _dense(recurrent, (STATE, 3 * STATE), one, state, kept, -np.inf)
        for at in range(0, STATE, LANES):
            own = frame * _ROW + at
            reset = _sigmoid(load(fresh, own) + load(kept, at))
            keep = _sigmoid(load(fresh, STATE + own) + load(kept, STATE + at))
            new = load(fresh, 2 * STATE + own) + reset * load(kept, 2 * STATE + at)
            value = keep * load(state, at) + (1 - keep) * (2 * _sigmoid(2 * new) - 1)
            store(state, at, value)
            store(states, frame * STATE + at, value)
    for frame in range(LANES):
        for at in range(0, STATE, LANES):
            own = frame * _ROW + at
            store(inputs, own, load(states, frame * STATE + at))
            store(inputs, STATE + own, load(states, min(frame + AHEAD, LANES - 1) * STATE + at))
            store(inputs, 2 * STATE + own, load(state, at))
    used += size + _dense(recurrent[size:], (3 * STATE, HEAD), every, inputs, hidden, 0.0)
    _dense(weights[used:], (HEAD, _BLOCK), every, hidden, fresh, -np.inf)
    for frame in range(LANES):
        outputs = _sigmoid(load(fresh, frame * _ROW))
        for column in range(OUTPUTS):
            probabilities[frame, column] = lane(outputs, column)


@inner_kernel
def _dense(
    weights: Float32Array,
    shape: tuple[int, int],
    frames: int,
    inputs: Float32Array,
    outputs: Float32Array,
    least: float,
) -> int:
    """Apply the layer that `weights` begins with, two frames at once. Return how many it has."""
    (count, width), floor = shape, splat(least)
    for first in range(0, width, _BLOCK):
        for frame in range(0, frames, 2):
            row, next_row = frame * _ROW, min(frame + 1, frames - 1) * _ROW
            ours = theirs = _block(weights, first)
            for index in range(count):
                block = _block(weights, (index + 1) * width + first)
                ours = _add_scaled(ours, block, broadcast(inputs, row + index))
                theirs = _add_scaled(theirs, block, broadcast(inputs, next_row + index))
            for index in range(4):
                store(outputs, row + first + index * LANES, maximum(ours[index], floor))
                store(outputs, next_row + first + index * LANES, maximum(theirs[index], floor))
    return (count + 1) * width


@inlined_kernel
def _block(weights: Float32Array, at: int) -> tuple[Lanes, ...]:
    a, b = load(weights, at), load(weights, at + LANES)
    return a, b, load(weights, at + 2 * LANES), load(weights, at + 3 * LANES)


@inlined_kernel
def _add_scaled(sums: tuple[Lanes, ...], block: tuple[Lanes, ...], by: Lanes) -> tuple[Lanes, ...]:
    (a, b, c, d), (e, f, g, h) = sums, block
    return a + by * e, b + by * f, c + by * g, d + by * h


@inlined_kernel
def _sigmoid(value: Lanes) -> Lanes:
    return 1 / (1 + exp2(minimum(maximum(value * -1.442695, splat(-40)), splat(40))))
