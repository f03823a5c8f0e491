"""What the lane FFT is used for: power spectra, weighted band sums and correlations."""

from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array, Floats, IntArray
from sqmon.dsp.jit import inlined_kernel, inner_kernel, kernel
from sqmon.dsp.lanes.fft import FftPlan, Starts, read_bins, run_passes, transform, write_bins
from sqmon.dsp.lanes.vector import LANES, Lanes, broadcast, load, splat, store, take_starts


class Bands(NamedTuple):
    """Band b weighs the bins from `first_bins[b]` on with `weights[ends[b] : ends[b + 1]]`."""

    first_bins: IntArray
    ends: IntArray
    weights: Float32Array


def sparse_bands(matrix: np.ndarray) -> Bands:
    """Keep the non-zero stretch of each row of a matrix of bands by bins (at most size/2 + 1)."""
    first_bins = np.argmax(matrix != 0, axis=1).astype(np.int64)
    rows = [np.trim_zeros(row) for row in matrix]
    ends = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return Bands(first_bins, ends, np.concatenate(rows).astype(np.float32))


@inner_kernel
def power_spectra(
    plan: FftPlan,
    signal: Float32Array,
    starts: Starts,
    window: Float32Array,
    work: Float32Array,
    power: Float32Array,
) -> None:
    """Write |X[k]|^2 of eight windowed frames to rows 0 to size/2 of `power`.

    If `power` has no room for so many, only rows 0 to size/4 are written.
    """
    transform(plan, signal, starts, window, work)
    half = plan.size // 2
    for k in range(half // 2 + 1):
        low_re, low_im, high_re, high_im = read_bins(plan, work, k)
        store(power, k * LANES, 0.25 * (low_re * low_re + low_im * low_im))
        if power.size > half * LANES:
            store(power, (half - k) * LANES, 0.25 * (high_re * high_re + high_im * high_im))


@inlined_kernel
def rows_for(plan: FftPlan, bands: Bands) -> int:
    """Return how many rows of `power_spectra` the bands need."""
    for band in range(bands.first_bins.size):
        if bands.first_bins[band] + bands.ends[band + 1] - bands.ends[band] > plan.size // 4:
            return plan.size // 2 + 1
    return plan.size // 4 + 1


@inner_kernel
def sum_bands(
    bands: Bands, spectra: Float32Array, sums: Float32Array, index: int, stride: int
) -> None:
    """Store the weighted sum of the rows of `spectra` in band b at sums[index + b * stride]."""
    for band in range(bands.first_bins.size):
        weight, stop = bands.ends[band], bands.ends[band + 1]
        row = bands.first_bins[band] * LANES
        even = odd = splat(0)
        while weight + 1 < stop:
            even += broadcast(bands.weights, weight) * load(spectra, row)
            odd += broadcast(bands.weights, weight + 1) * load(spectra, row + LANES)
            weight, row = weight + 2, row + 2 * LANES
        if weight < stop:
            even += broadcast(bands.weights, weight) * load(spectra, row)
        store(sums, index + band * stride, even + odd)


@kernel
def band_powers(
    plan: FftPlan, signal: Float32Array, starts: IntArray, window: Float32Array, bands: Bands
) -> Float32Array:
    """Return the band powers of the frames at `starts`, as bands by frames.

    The last frame is repeated to make the number of columns a multiple of LANES.
    """
    columns = (starts.size + LANES - 1) // LANES * LANES
    sums = np.empty((bands.first_bins.size, columns), np.float32)
    work = np.empty(plan.size * LANES, np.float32)
    power = np.empty(rows_for(plan, bands) * LANES, np.float32)
    for first in range(0, columns, LANES):
        power_spectra(plan, signal, take_starts(starts, first), window, work, power)
        sum_bands(bands, power, sums, first, columns)
    return sums


@inlined_kernel
def cross_bins(
    plan: FftPlan, first: Floats, second: Floats, k: int, scale: float
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """From packed spectra F and G, return scale conj(F) G, at the bins that `read_bins` gives."""
    ar, ai, br, bi = read_bins(plan, first, k)
    cr, ci, dr, di = read_bins(plan, second, k)
    scale *= 0.25
    low_re, low_im = scale * (ar * cr + ai * ci), scale * (ar * ci - ai * cr)
    return low_re, low_im, scale * (br * dr + bi * di), scale * (br * di - bi * dr)


@inner_kernel
def correlate(
    plan: FftPlan, first: Float32Array, second: Float32Array, correlation: Float32Array
) -> None:
    """From the packed spectra of f and g, write sum(f[n] g[(n + lag) % size]) to row `lag`."""
    scale = 1 / plan.size
    for k in range(plan.size // 4 + 1):
        write_bins(plan, correlation, k, cross_bins(plan, first, second, k, scale))
    run_passes(plan, correlation)
