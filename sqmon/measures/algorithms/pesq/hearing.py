"""The perceptual model: Bark spectra, loudness, and the disturbances of each frame.

Power densities are held as one row for each batch of LANES frames, with band b at b * LANES.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.jit import allocating_kernel, inlined_kernel, inner_kernel, plain_int
from sqmon.dsp.lanes.fft import FftPlan, Starts, fft_plan
from sqmon.dsp.lanes.functions import exp2, log2
from sqmon.dsp.lanes.spectra import Bands, power_spectra, sparse_bands, sum_bands
from sqmon.dsp.lanes.vector import (
    LANES,
    Lanes,
    absolute,
    broadcast,
    lane,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where_greater,
)
from sqmon.measures.algorithms.pesq import tables
from sqmon.measures.algorithms.pesq.axis import BLOCKS_PER_SECOND, hann

FRAME = 8  # blocks
HOP = 4  # blocks
_RUN = 8  # batches that are summed in float32
STEADY_HYSTERESIS = 0.1  # 10 dB
# Rows of disturbances, with a value for each frame. The last is the clean frame's audible power.
SYMMETRIC, ASYMMETRIC, CLEAN_POWER = range(3)


class Ear(NamedTuple):
    plan: FftPlan
    window: Float32Array
    bands: Bands
    thresholds: Float32Array
    exponents: Float32Array
    loudness_scales: Float32Array
    widths: Float32Array
    total_width: float
    hysteresis: float  # 1 in the standard; see `equalise`


@cache
def ear_for(rate: int, steady: bool = False) -> Ear:
    size = FRAME * rate // BLOCKS_PER_SECOND
    counts, centres, widths, gains, thresholds = np.transpose(tables.BARK_BANDS[rate])
    band_of_bin = np.concatenate([[-1], np.repeat(np.arange(len(counts)), counts.astype(int))])
    membership = band_of_bin == np.arange(len(counts))[:, None]
    exponents = 0.23 * np.clip(6 / (centres + 2), 1, 2) ** 0.15
    return Ear(
        fft_plan(size),
        hann(size),
        sparse_bands(membership * tables.POWER_SCALE[rate] * gains[:, None]),
        thresholds.astype(np.float32),
        exponents.astype(np.float32),
        (tables.LOUDNESS_SCALE * (2 * thresholds) ** exponents).astype(np.float32),
        widths.astype(np.float32),
        float(widths.sum()),
        STEADY_HYSTERESIS if steady else 1.0,
    )


@inner_kernel
def bark_densities(
    ear: Ear, signal: Float32Array, starts: Starts, work: Float32Array, densities: Float32Array
) -> None:
    """Fill the row of one batch of frames. `work` has room for two frames in each lane."""
    power = work[ear.plan.size * LANES :]
    power_spectra(ear.plan, signal, starts, ear.window, work, power)
    sum_bands(ear.bands, power, densities, plain_int(0), plain_int(LANES))


@inner_kernel
def _audible_power(thresholds: Float32Array, densities: Float32Array, factor: float) -> Lanes:
    """The sum of the bands that are more than `factor` times their hearing threshold."""
    power = splat(0)
    for band in range(thresholds.size):
        density = load(densities, band * LANES)
        power += where_greater(density, factor * broadcast(thresholds, band), density, 0)
    return power


@allocating_kernel
def equalise(ear: Ear, clean: Float32Array, degraded: Float32Array, divisor: int) -> Float32Array:
    """Return the clean densities with the mean frequency response of the degraded ones in speech.

    Only loud densities count. With hysteresis, one that is nearly loud counts if its twin does.
    """
    thresholds, (batches, width) = ear.thresholds, clean.shape
    weights, equalised = np.empty(batches * LANES, np.float32), np.empty(clean.shape, np.float32)
    for batch in range(batches):
        power = _audible_power(thresholds, clean[batch], 100.0)
        store(weights, batch * LANES, where_greater(1e7, power, 0, 1 / divisor))
    sums = np.empty(2 * thresholds.size, np.float64)
    for index in range(sums.size):
        sums[index] = 1000.0
    for first in range(0, batches, _RUN):
        for band in range(thresholds.size):
            loud = 100.0 * broadcast(thresholds, band)
            xs = ys = splat(0)
            for batch in range(first, min(first + _RUN, batches)):
                place, speech = batch * width + band * LANES, load(weights, batch * LANES)
                x, y = load(clean, place), load(degraded, place)
                least = where_greater(maximum(x, y), loud, ear.hysteresis * loud, loud)
                xs += speech * where_greater(x, least, x, 0)
                ys += speech * where_greater(y, least, y, 0)
            sums[2 * band] += total(xs)
            sums[2 * band + 1] += total(ys)
    gains = np.empty(thresholds.size, np.float32)
    for band in range(gains.size):
        gains[band] = min(max(sums[2 * band + 1] / sums[2 * band], 0.01), 100.0)
    for batch in range(batches):
        for band in range(gains.size):
            place = batch * width + band * LANES
            store(equalised, place, broadcast(gains, band) * load(clean, place))
    return equalised


@inner_kernel
def _loudness(ear: Ear, densities: Float32Array, gains: Lanes, out: Float32Array) -> None:
    """Zwicker's law, which gives 0 up to the hearing threshold.

    In two short loops the processor overlaps more bands than in one long one.
    """
    for band in range(ear.thresholds.size):
        density = gains * load(densities, band * LANES)
        excitation = maximum(0.5 + density * (0.5 / broadcast(ear.thresholds, band)), 1)
        store(out, band * LANES, broadcast(ear.exponents, band) * log2(excitation))
    for band in range(ear.thresholds.size):
        compressed = exp2(load(out, band * LANES))
        store(out, band * LANES, broadcast(ear.loudness_scales, band) * (compressed - 1))


@inlined_kernel
def _asymmetry(ratio: Lanes) -> Lanes:
    """ratio ** 1.2, but 0 below 3 and at most 12. Between those, a polynomial is good to 1e-6."""
    x = minimum(ratio, 8) - 5.25
    power = 0.000135841576 + x * (-1.3304313e-05 + x * (2.3705867e-06 + x * -4.04831699e-07))
    power = 7.31460894 + x * (1.6719143 + x * (0.0318499877 + x * (-0.00162197524 + x * power)))
    return where_greater(3 ** (1 / 1.2), ratio, 0, minimum(power, 12))


@inner_kernel
def _disturbance_sums(
    ear: Ear, clean: Float32Array, degraded: Float32Array, gains: Lanes, work: Float32Array
) -> tuple[Lanes, Lanes]:
    """Sum over bands: the squared disturbance, and the disturbance weighted by its asymmetry."""
    _loudness(ear, clean, splat(1), work)
    _loudness(ear, degraded, gains, work[clean.size :])
    squares = asymmetric = splat(0)
    for band in range(ear.thresholds.size):
        row = band * LANES
        clean_loudness, degraded_loudness = load(work, row), load(work, clean.size + row)
        masked = 0.25 * minimum(clean_loudness, degraded_loudness)
        heard = maximum(absolute(degraded_loudness - clean_loudness) - masked, 0)
        disturbance = broadcast(ear.widths, band) * heard
        squares += disturbance * disturbance
        # Added energy disturbs more than missing energy.
        ratio = (gains * load(degraded, row) + 50) / (load(clean, row) + 50)
        asymmetric += disturbance * _asymmetry(ratio)
    return squares, asymmetric


@allocating_kernel
def lower_disturbances(
    ear: Ear, clean: Float32Array, degraded: Float32Array, first: int, stop: int, out: FloatArray
) -> None:
    """Score the frames [first, stop), and keep each result that is lower than the one in `out`.

    The degraded frames are first brought to the power of the clean ones, by a smoothed gain.
    """
    gains, gain = np.empty(LANES, np.float32), 1.0
    work = np.empty(2 * clean.shape[1], np.float32)
    for batch in range(first // LANES, (stop + LANES - 1) // LANES):
        clean_power = _audible_power(ear.thresholds, clean[batch], 1.0)
        ratios = (clean_power + 5000) / (
            _audible_power(ear.thresholds, degraded[batch], 1.0) + 5000
        )
        frames = range(max(first, batch * LANES), min(stop, (batch + 1) * LANES))
        store(gains, 0, 1)
        for frame in frames:
            ratio = float(lane(ratios, frame % LANES))
            gain = 0.2 * gain + 0.8 * ratio if frame else ratio
            gains[frame % LANES] = min(max(gain, 3e-4), 5.0)
        squares, asymmetric = _disturbance_sums(
            ear, clean[batch], degraded[batch], load(gains, 0), work
        )
        for frame in frames:
            symmetric = math.sqrt(ear.total_width * lane(squares, frame % LANES))
            out[SYMMETRIC, frame] = min(out[SYMMETRIC, frame], symmetric)
            out[ASYMMETRIC, frame] = min(out[ASYMMETRIC, frame], lane(asymmetric, frame % LANES))
            out[CLEAN_POWER, frame] = lane(clean_power, frame % LANES)
