"""Frame spectra in the 25 critical bands that WSS and fwSegSNR share."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sqmon.dsp.arrays import Float32Array, FloatArray, IntArray
from sqmon.dsp.framing import FrameGrid, Signal
from sqmon.dsp.jit import inner_kernel, kernel
from sqmon.dsp.lanes.fft import FftPlan, fft_plan, lane_window
from sqmon.dsp.lanes.spectra import Bands, power_spectra, rows_for, sparse_bands, sum_bands
from sqmon.dsp.lanes.vector import LANES, Lanes, load, maximum, splat, sqrt, store, take_starts

# Centre and width in hertz. They are the same at every rate, so they end near 3.8 kHz.
# fmt: off
_BANDS = (
    (50, 70), (120, 70), (190, 70), (260, 70), (330, 70), (400, 70), (470, 70),
    (540, 77.3724), (617.372, 86.0056), (703.378, 95.3398), (798.717, 105.411),
    (904.128, 116.256), (1020.38, 127.914), (1148.30, 140.423), (1288.72, 153.823),
    (1442.54, 168.154), (1610.70, 183.457), (1794.16, 199.776), (1993.93, 217.153),
    (2211.08, 235.631), (2446.71, 255.255), (2701.97, 276.072), (2978.04, 298.126),
    (3276.17, 321.465), (3597.63, 346.136),
)
# fmt: on
BANDS = len(_BANDS)
_LEAST_WEIGHT = np.exp(-30 / 4.606)
_LEAST_SUM = 1e-30
_RUN = 16  # bins that are summed apart


class Spectra(NamedTuple):
    """Arrays of [side, band, frame], where side 0 is the reference.

    Spare frames at the end make their number a multiple of LANES.
    """

    powers: Float32Array
    shares: Float32Array  # of the summed magnitudes of all bins; 0 in a silent frame


def analyse(
    reference: Signal, processed: Signal, grid: FrameGrid, starts: IntArray, shares: bool
) -> Spectra:
    """Analyse the frames at `starts` in float32. Unless asked for, `shares` has no frames."""
    columns = len(starts) + -len(starts) % LANES
    spectra = Spectra(
        np.empty((2, BANDS, columns), np.float32),
        np.empty((2, BANDS, columns if shares else 0), np.float32),
    )
    sides = np.asarray(reference, np.float32), np.asarray(processed, np.float32)
    _analyse(sides, starts, *_tables(grid), *spectra)
    return spectra


def precise_shares(signal: Signal, grid: FrameGrid, starts: IntArray) -> FloatArray:
    """Return one side's shares as [band, frame] in float64, which takes several times longer."""
    size = _dft_size(grid)
    windowed = sliding_window_view(signal, grid.length)[starts] * grid.window
    magnitudes = np.abs(np.fft.rfft(windowed, size)[:, :-1])
    sums = np.maximum(magnitudes.sum(axis=1), _LEAST_SUM)
    # `@` would wake all of BLAS's threads.
    shares: FloatArray = np.einsum("bk,fk->bf", _band_weights(grid), magnitudes) / sums
    return shares


def _dft_size(grid: FrameGrid) -> int:
    return 1 << (2 * grid.length - 1).bit_length()


def _band_weights(grid: FrameGrid) -> FloatArray:
    """Return each band's Gaussian weights for the bins below Nyquist."""
    size, rate = _dft_size(grid), grid.rate
    centre, width = np.array(_BANDS).T[:, :, None]
    distance = (np.arange(size // 2) - np.floor(centre * size / rate)) / (width * size / rate)
    weights = 70 / width * np.exp(-11 * distance**2)
    return np.where(weights > _LEAST_WEIGHT, weights, 0.0)


@lru_cache(maxsize=16)
def _tables(grid: FrameGrid) -> tuple[FftPlan, Float32Array, Bands]:
    return fft_plan(_dft_size(grid)), lane_window(grid.window), sparse_bands(_band_weights(grid))


@kernel
def _analyse(
    sides: tuple[Float32Array, Float32Array],
    starts: IntArray,
    plan: FftPlan,
    window: Float32Array,
    bands: Bands,
    powers: Float32Array,
    shares: Float32Array,
) -> None:
    columns, bins = powers.shape[2], plan.size // 2
    work = np.empty(plan.size * LANES, np.float32)
    spectra = np.empty((bins + 1 if shares.size else rows_for(plan, bands)) * LANES, np.float32)
    for side in range(2):
        side_powers, side_shares = powers[side], shares[side]
        for first in range(0, columns, LANES):
            power_spectra(plan, sides[side], take_starts(starts, first), window, work, spectra)
            sum_bands(bands, spectra, side_powers, first, columns)
            if shares.size:
                summed = _take_magnitudes(spectra, bins)
                sum_bands(bands, spectra, side_shares, first, columns)
                for place in range(first, BANDS * columns, columns):
                    share = load(side_shares, place) / maximum(_LEAST_SUM, summed)
                    store(side_shares, place, share)


@inner_kernel
def _take_magnitudes(spectra: Float32Array, bins: int) -> Lanes:
    """Turn rows of powers into magnitudes, and return their sum.

    fwSegSNR magnifies any rounding in the sum, so it goes in short runs, the weakest bins first.
    """
    summed = splat(0)
    for stop in range(bins, 0, -_RUN):
        run = splat(0)
        for back in range(1, _RUN + 1):
            magnitude = sqrt(load(spectra, (stop - back) * LANES))
            store(spectra, (stop - back) * LANES, magnitude)
            run += magnitude
        summed += run
    return summed
