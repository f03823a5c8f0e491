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
from sqmon.dsp.lanes.functions import rough_exp2, rough_log2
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
# Rows of disturbances, with a value for each frame. The last is its weight: soft frames count more.
SYMMETRIC, ASYMMETRIC, EMPHASIS = range(3)
# The clean and the degraded densities, and the response that `equalise` finds for the clean ones.
Spectra = tuple[Float32Array, Float32Array, Float32Array]


class Ear(NamedTuple):
    plan: FftPlan
    window: Float32Array
    bands: Bands
    thresholds: Float32Array
    exponents: Float32Array
    at_threshold: Float32Array  # what Zwicker's law subtracts
    widths: Float32Array  # times the scale of loudness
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
        ((2 * thresholds) ** exponents).astype(np.float32),
        (tables.LOUDNESS_SCALE * widths).astype(np.float32),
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


@inlined_kernel
def _above(density: Lanes, least: Lanes) -> Lanes:
    return where_greater(density, least, density, 0)


@allocating_kernel
def equalise(
    ear: Ear, clean: Float32Array, degraded: Float32Array, divisor: int, response: Float32Array
) -> None:
    """Write the gain of each band that gives the clean speech the degraded one's mean spectrum.

    Only loud densities count. With hysteresis, one that is nearly loud counts if its twin does.
    """
    thresholds, (batches, width) = ear.thresholds, clean.shape
    weights, sums = np.empty(_RUN * LANES, np.float32), np.empty(2 * thresholds.size, np.float64)
    for index in range(sums.size):
        sums[index] = 1000.0
    for first in range(0, batches, _RUN):
        run = min(_RUN, batches - first)
        for batch in range(run):
            power = splat(0)
            for band in range(thresholds.size):
                density = load(clean, (first + batch) * width + band * LANES)
                power += _above(density, 100.0 * broadcast(thresholds, band))
            store(weights, batch * LANES, where_greater(1e7, power, 0, 1 / divisor))
        for band in range(thresholds.size):
            loud = 100.0 * broadcast(thresholds, band)
            xs = ys = splat(0)
            for batch in range(run):
                place, speech = (first + batch) * width + band * LANES, load(weights, batch * LANES)
                x, y = load(clean, place), load(degraded, place)
                least = where_greater(maximum(x, y), loud, ear.hysteresis * loud, loud)
                xs, ys = xs + speech * _above(x, least), ys + speech * _above(y, least)
            sums[2 * band] += total(xs)
            sums[2 * band + 1] += total(ys)
    for band in range(thresholds.size):
        response[band] = min(max(sums[2 * band + 1] / sums[2 * band], 0.01), 100.0)


@inlined_kernel
def _log_loudness(ear: Ear, band: int, density: Lanes) -> Lanes:
    """Zwicker's law is 2 to this power, less `at_threshold`. Fainter sounds are not heard."""
    threshold = broadcast(ear.thresholds, band)
    return broadcast(ear.exponents, band) * rough_log2(maximum(density, threshold) + threshold)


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
    """Sum over bands: the squared disturbance, and the disturbance weighted by its asymmetry.

    In short loops the processor overlaps more bands than in one long one.
    """
    bands, width = ear.thresholds.size, degraded.size
    for band in range(bands):
        row = band * LANES
        store(work, row, _log_loudness(ear, band, load(clean, row)))
        store(work, width + row, _log_loudness(ear, band, gains * load(degraded, row)))
    for band in range(bands):
        row = band * LANES
        x, y = rough_exp2(load(work, row)), rough_exp2(load(work, width + row))
        masked = 0.25 * maximum(minimum(x, y) - broadcast(ear.at_threshold, band), 0)
        store(work, row, broadcast(ear.widths, band) * maximum(absolute(y - x) - masked, 0))
    squares = asymmetric = splat(0)
    for band in range(bands):
        row = band * LANES
        disturbance = load(work, row)
        squares += disturbance * disturbance
        # Added energy disturbs more than missing energy.
        ratio = (gains * load(degraded, row) + 50) / (load(clean, row) + 50)
        asymmetric += disturbance * _asymmetry(ratio)
    return squares, asymmetric


@allocating_kernel
def lower_disturbances(ear: Ear, spectra: Spectra, first: int, stop: int, out: FloatArray) -> None:
    """Score the frames [first, stop), and keep each result that is lower than the one in `out`.

    The degraded frames are first brought to the power of the clean ones, by a smoothed gain.
    """
    clean, degraded, response = spectra
    gains, gain, width = np.empty(LANES, np.float32), 1.0, clean.shape[1]
    equalised, work = np.empty(width, np.float32), np.empty(2 * width, np.float32)
    for batch in range(first // LANES, (stop + LANES - 1) // LANES):
        clean_power = degraded_power = splat(0)
        for band in range(response.size):
            place, threshold = batch * width + band * LANES, broadcast(ear.thresholds, band)
            density = broadcast(response, band) * load(clean, place)
            store(equalised, band * LANES, density)
            clean_power += _above(density, threshold)
            degraded_power += _above(load(degraded, place), threshold)
        ratios = (clean_power + 5000) / (degraded_power + 5000)
        emphasis = rough_exp2(-0.04 * rough_log2((clean_power + 1e5) * 1e-7))
        frames = range(max(first, batch * LANES), min(stop, (batch + 1) * LANES))
        store(gains, 0, 1)
        for frame in frames:
            ratio = float(lane(ratios, frame % LANES))
            gain = 0.2 * gain + 0.8 * ratio if frame else ratio
            gains[frame % LANES] = min(max(gain, 3e-4), 5.0)
        squares, asymmetric = _disturbance_sums(
            ear, equalised, degraded[batch], load(gains, 0), work
        )
        for frame in frames:
            symmetric = math.sqrt(ear.total_width * lane(squares, frame % LANES))
            out[SYMMETRIC, frame] = min(out[SYMMETRIC, frame], symmetric)
            out[ASYMMETRIC, frame] = min(out[ASYMMETRIC, frame], lane(asymmetric, frame % LANES))
            out[EMPHASIS, frame] = lane(emphasis, frame % LANES)
