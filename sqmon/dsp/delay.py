"""Measuring the lag between two signals. Whether to trust a result is the caller's business."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from sqmon.dsp.arrays import BoolArray, Float32Array, FloatArray
from sqmon.dsp.cells import CORE, PRESENT, STRONG, VOICE, WIDE
from sqmon.dsp.jit import allocating_kernel, brief_summing_kernel, summing_kernel
from sqmon.dsp.lanes.vector import LANES, load, splat, store, total

NEAR_LAGS = 3  # `match_waveform` looks this many samples to each side
MATCH_MARGIN = 4  # samples that it needs before and after the cells
SMOOTH_CELLS = 4  # an envelope's first values need this many cells before them
BAND_HZ = (150, 3600)  # in which lags are sought
_LAGS = 2 * NEAR_LAGS + 1
_LEAST_CELLS = 6
_FADE, _OWN_LOBES = 80, 16  # samples at 8 kHz


class Peak(NamedTuple):
    lag: int
    polarity: int
    clarity: float  # its height over that of the best rival
    prominence: float  # its height in standard deviations of chance


def spectra_of(
    reference: Float32Array, other: Float32Array, rate: int, lags: int
) -> tuple[np.ndarray, int]:
    """Return both spectra up to 4 kHz, for a correlation at `lags` lags, and the FFT's size."""
    factor = max(rate // 8000, 1)
    size = scipy.fft.next_fast_len((len(reference) + lags) // factor + 1, real=True)
    pair = np.zeros((2, size), np.float32)
    _narrow(reference, factor, pair[0])
    _narrow(other, factor, pair[1])
    return scipy.fft.rfft(pair), size


@brief_summing_kernel
def _narrow(signal: Float32Array, factor: int, out: Float32Array) -> None:
    """Bring a signal to 8 kHz, and fade its edges, which whitening would make a perfect match."""
    count = min((len(signal) - 2) // factor, len(out))
    for n in range(count):
        at = np.uint64(n * factor)
        middle = signal[at + np.uint64(1)]
        out[n] = middle if factor == 1 else signal[at] + middle + middle + signal[at + np.uint64(2)]
    for n in range(min(_FADE, count)):
        out[n] *= n / _FADE
        out[count - 1 - n] *= n / _FADE


def find_waveform(reference: Float32Array, other: Float32Array, rate: int, lags: int) -> Peak:
    """Find at which of its first `lags` positions `other` holds `reference`, by GCC-PHAT.

    At 16 kHz the result is even, and may be a sample off.

    Reference: Knapp and Carter, IEEE Trans. ASSP 24(4), 1976.
    """
    spectra, size = spectra_of(reference, other, rate, lags)
    factor = max(rate // 8000, 1)
    low, high = (hertz * size // 8000 for hertz in BAND_HZ)
    cross = spectra[1, low:high] * spectra[0, low:high].conj()
    whitened = np.zeros_like(spectra[0])
    whitened[low:high] = cross * (1 / (np.abs(cross) + np.float32(1e-30)))
    correlation = scipy.fft.irfft(whitened, size)[: -(-lags // factor)]
    heights = np.abs(correlation)
    index = int(heights.argmax())
    height = float(heights[index])
    heights[max(index - _OWN_LOBES, 0) : index + _OWN_LOBES + 1] = 0
    # Among few lags the best rival is low by luck: chance reaches four standard deviations.
    chance = math.sqrt(2 * (high - low)) / size
    rival = max(float(heights.max()), 4 * chance)
    return Peak(
        index * factor, 1 if correlation[index] > 0 else -1, height / rival, height / chance
    )


@brief_summing_kernel
def match_waveform(
    reference: Float32Array,
    other: Float32Array,
    cells: Float32Array,
    other_cells: Float32Array,
    least: float,
) -> tuple[float, float, float, float, float, float]:
    """Compare two nearly aligned signals over the cells that hold speech and were not lost.

    Both have MATCH_MARGIN more samples at each end than the cells cover. Return the coherence;
    the lowest coherence of any last part, where a step in delay would show; the lag that remains
    in samples; the position at which that was measured; the mean correlation of the cells of
    vowels, or NaN; and by how much in all the last of those fall short of `least`.
    """
    length = len(reference) - 2 * MATCH_MARGIN
    size = length // len(cells)
    # A central difference whitens speech, so that the peak is sharp and low-frequency phase
    # shifts in a codec count for little.
    x = np.empty(len(reference) - 2, np.float32)
    y = np.empty(len(x), np.float32)
    for n in range(len(x)):
        x[n] = reference[n + 2] - reference[n]
        y[n] = other[n + 2] - other[n]
    # For each lag, lanes of the product with the reference, and then of that with its derivative.
    sums = np.zeros(2 * _LAGS * LANES, np.float32)
    curvatures = own_gradients = moments = splat(0)
    x_energy = y_energy = product = 0.0
    at_end, used, vowels = 1.0, 0, 0
    likeness = misfit = 0.0
    for index in range(len(cells) - 1, -1, -1):
        if not (cells[index, VOICE] and other_cells[index, PRESENT]):
            continue
        xx = yy = xy = weights = splat(0)
        for n in range(index * size, (index + 1) * size, LANES):
            cell, facing = load(x, n + NEAR_LAGS), load(y, n + NEAR_LAGS)
            derivative = (
                3 / 4 * (load(x, n + 4) - load(x, n + 2))
                - 3 / 20 * (load(x, n + 5) - load(x, n + 1))
                + 1 / 60 * (load(x, n + 6) - load(x, n))
            )
            for lag in range(_LAGS):
                shifted, at = load(y, n + lag), 2 * lag * LANES
                store(sums, at, load(sums, at) + cell * shifted)
                store(sums, at + LANES, load(sums, at + LANES) + derivative * shifted)
            xx, yy, xy = xx + cell * cell, yy + facing * facing, xy + cell * facing
            own_gradients += derivative * cell
            weights += derivative * derivative
        ours, theirs, both = np.float64(total(xx)), np.float64(total(yy)), total(xy)
        x_energy, y_energy, product = x_energy + ours, y_energy + theirs, product + both
        if cells[index, VOICE] == STRONG and cells[index, CORE] > cells[index, WIDE] / 2:
            vowels += 1
            likeness += both / math.sqrt(ours * theirs + 1e-60)
            misfit = max(misfit, vowels * least - likeness)
        used += 1
        if used >= _LEAST_CELLS:
            at_end = min(at_end, product / math.sqrt(x_energy * y_energy + 1e-60))
        curvatures += weights
        moments += weights * ((index + 0.5) * size)
    best, highest, curvature = 0, -np.inf, np.float64(total(curvatures))
    for lag in range(_LAGS):
        height = np.float64(total(load(sums, 2 * lag * LANES)))
        if height > highest:
            best, highest = lag, height
    if not (highest > 0 and curvature > 0 and y_energy > 0):
        return 0.0, 0.0, 0.0, 0.0, np.nan, misfit
    # One Gauss-Newton step on other = gain * reference(n - fraction).
    gain = highest / x_energy
    fraction = (total(own_gradients) - total(load(sums, (2 * best + 1) * LANES)) / gain) / curvature
    coherence = min(highest / math.sqrt(x_energy * y_energy), 1.0)
    rest = best - NEAR_LAGS + min(max(fraction, -0.6), 0.6)
    return (
        coherence,
        at_end,
        rest,
        total(moments) / curvature,
        likeness / vowels if vowels else np.nan,
        misfit,
    )


@summing_kernel
def inner_product(first: Float32Array, second: Float32Array) -> float:
    total = np.float32(0)
    for n in range(len(first)):
        total += first[n] * second[n]
    return float(total)


@brief_summing_kernel
def match_envelopes(
    cells: Float32Array, chosen: BoolArray, other_cells: Float32Array
) -> tuple[FloatArray, FloatArray]:
    """Correlate the envelope of the chosen cells with `other_cells`, at each lag that fits.

    Both start SMOOTH_CELLS early. Return Pearson's correlation, and how many cells went into it.
    """
    x, x_present = _envelope(cells)
    y, y_present = _envelope(other_cells)
    lags = len(y) - len(x) + 1
    sums = np.zeros((6, lags))
    count, sum_x, sum_xx, sum_y, sum_yy, sum_xy = (
        sums[0],
        sums[1],
        sums[2],
        sums[3],
        sums[4],
        sums[5],
    )
    for index in range(len(x)):
        if chosen[index] and x_present[index]:
            value, facing, present = x[index], y[index:], y_present[index:]
            for lag in range(lags):
                count[lag] += present[lag]
                sum_x[lag] += present[lag] * value
                sum_xx[lag] += present[lag] * value * value
            for lag in range(lags):
                sum_y[lag] += facing[lag]
                sum_yy[lag] += facing[lag] * facing[lag]
                sum_xy[lag] += facing[lag] * value
    correlation = np.zeros(lags)
    for lag in range(lags):
        x_spread = count[lag] * sum_xx[lag] - sum_x[lag] ** 2
        y_spread = count[lag] * sum_yy[lag] - sum_y[lag] ** 2
        if x_spread > 1e-6 * sum_x[lag] ** 2 and y_spread > 1e-6 * sum_y[lag] ** 2:
            covariance = count[lag] * sum_xy[lag] - sum_x[lag] * sum_y[lag]
            correlation[lag] = covariance / math.sqrt(x_spread * y_spread)
    return correlation, count


@allocating_kernel
def _envelope(cells: Float32Array) -> tuple[FloatArray, FloatArray]:
    """The root of the amplitude over 20 ms, so that soft syllables count too; 0 where lost."""
    values = np.zeros(len(cells) - SMOOTH_CELLS)
    present = np.zeros(len(values))
    for index in range(len(values)):
        if cells[index + SMOOTH_CELLS, PRESENT]:
            power = count = 0.0
            for row in range(index + 1, index + 1 + SMOOTH_CELLS):
                power += cells[row, CORE] * cells[row, PRESENT]
                count += cells[row, PRESENT]
            values[index], present[index] = math.sqrt(math.sqrt(power / count)), 1.0
    return values, present
