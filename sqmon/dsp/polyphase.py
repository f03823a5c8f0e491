"""MATLAB's default resampler, which STOI is defined with. Any stretch of output can be had alone.

With p/q the ratio of the rates in lowest terms, output j is the sum of x[n] h[jq - np], where h is
a sinc of ten zero crossings a side under a Kaiser window.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array, cache_aligned
from sqmon.dsp.jit import inner_kernel
from sqmon.dsp.lanes.vector import LANES, broadcast, load, splat, store


class Resampler(NamedTuple):
    """Outputs come in blocks of LANES. Their weights repeat after `len(weights)` blocks."""

    up: int
    down: int
    reach: int  # h is zero further than this from its centre
    weights: Float32Array  # [block, input sample * LANES + output]


@lru_cache(maxsize=8)
def design(rate: int, new_rate: int) -> Resampler:
    common = math.gcd(rate, new_rate)
    up, down = new_rate // common, rate // common
    spacing = max(up, down)
    reach = 10 * spacing if up != down else 0
    taps = np.sinc(np.arange(-reach, reach + 1) / spacing) * np.kaiser(2 * reach + 1, 5)
    taps = np.pad(taps * (up / taps.sum()), 1)
    outputs = np.arange(math.lcm(up, LANES)).reshape(-1, 1, LANES) * down
    span = (2 * reach + (LANES - 1) * down) // up + 1
    inputs = -((reach - outputs[:, :, :1]) // up) + np.arange(span + -span % 4)[:, None]
    weights = cache_aligned(taps.take(outputs - inputs * up + reach + 1, mode="clip"))
    return Resampler(up, down, reach, weights.reshape(len(weights), -1))


def outputs_before(resampler: Resampler, position: int) -> int:
    """Count the outputs that lie before an input position."""
    return -(-position * resampler.up // resampler.down)


@inner_kernel
def resample_span(
    resampler: Resampler, signal: Float32Array, start: int, first: int, output: Float32Array
) -> None:
    """Write the outputs from `first` on, for a `signal` that begins at input position `start`.

    `first` and the length of `output` are multiples of LANES. Outside, the signal is zero.
    """
    up, down, reach, weights = resampler
    blocks, width = weights.shape
    block = first // LANES % blocks
    whole_step, part_step = divmod(LANES * down, up)
    # The block's first input is ceil((first * down - reach) / up), kept up without dividing.
    origin, part = divmod(first * down - reach + up - 1 - start * up, up)
    for index in range(0, len(output), LANES):
        sample, stop = max(origin, 0), min(origin + width // LANES, len(signal))
        weight = block * width + (sample - origin) * LANES
        a = b = c = d = splat(0)
        while sample + 4 <= stop:
            a += broadcast(signal, sample) * load(weights, weight)
            b += broadcast(signal, sample + 1) * load(weights, weight + LANES)
            c += broadcast(signal, sample + 2) * load(weights, weight + 2 * LANES)
            d += broadcast(signal, sample + 3) * load(weights, weight + 3 * LANES)
            sample, weight = sample + 4, weight + 4 * LANES
        while sample < stop:
            a += broadcast(signal, sample) * load(weights, weight)
            sample, weight = sample + 1, weight + LANES
        store(output, index, (a + b) + (c + d))
        block = block + 1 if block + 1 < blocks else 0
        origin, part = origin + whole_step, part + part_step
        if part >= up:
            origin, part = origin + 1, part - up
