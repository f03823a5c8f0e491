"""Level alignment and the input filter: the signals as a listener would hear them."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.jit import inner_kernel, kernel, plain_int
from sqmon.dsp.lanes.fft import FftPlan, fft_plan
from sqmon.dsp.lanes.filters import (
    Cascade,
    cascade,
    filter_by_biquads,
    filter_by_response,
    polyphase_response,
)
from sqmon.dsp.lanes.spectra import Bands, band_powers, sparse_bands
from sqmon.dsp.lanes.vector import LANES, absolute, largest, load, maximum, prefetch, splat, store
from sqmon.measures.algorithms.pesq import tables
from sqmon.measures.algorithms.pesq.axis import BLOCKS_PER_SECOND, LONG_FRAME, TAIL, Axis
from sqmon.measures.rates import PesqMode

_TARGET_POWER = 1e7
_LEAST_POWER = 1e-12  # at a peak of 1. It keeps a signal with nothing in the speech band finite.
# A frame and its overlap, in blocks. The overlap is odd, or the frames of a batch would compete for
# one cache set. Live, few frames are new, and shorter ones fill the lanes.
_LEVEL_FRAME, _LIVE_LEVEL_FRAME = (LONG_FRAME, 17), (LONG_FRAME // 2, 9)
_HANDSET_RINGING = 64  # blocks
_FADE = 16  # samples
NO_SPAN = (0, 0)


class LevelMeter(NamedTuple):
    plan: FftPlan
    overlap: int
    window: Float32Array
    band: Bands


class InputFilter(NamedTuple):
    wideband: bool
    plan: FftPlan
    handset: Float32Array
    highpass: Cascade
    ringing: int  # samples from the edge of a span, within which the edge is heard


@cache
def level_meter(rate: int, live: bool = False) -> LevelMeter:
    block = rate // BLOCKS_PER_SECOND
    size, overlap = (blocks * block for blocks in (_LIVE_LEVEL_FRAME if live else _LEVEL_FRAME))
    hertz = np.fft.rfftfreq(size, 1 / rate)
    # The band's edges are steeper than a bin is wide, so each bin gets its mean gain.
    within_bin = (np.arange(16) - 7.5) / 16 * rate / size
    band = np.mean(_gains(tables.LEVEL_CURVE, hertz[:, None] + within_bin) ** 2, axis=1)
    band[band < 1e-9] = 0
    # The squares of overlapping windows add up to 1.
    rise = np.sin(np.pi / 2 * (np.arange(overlap) + 0.5) / overlap)
    window = np.concatenate([rise, np.ones(size - 2 * overlap), rise[::-1]]).astype(np.float32)
    return LevelMeter(fft_plan(size), overlap, window, sparse_bands(2 / size * band[None]))


@cache
def input_filter(rate: int, mode: PesqMode) -> InputFilter:
    block = rate // BLOCKS_PER_SECOND
    size = LONG_FRAME * block
    biquads = np.array([tables.WIDEBAND_HIGHPASS])
    if mode == "wb_c2":
        biquads[:, :3] *= tables.CORRIGENDUM_2_GAIN
    highpass = cascade(biquads)
    return InputFilter(
        mode != "nb",
        fft_plan(size),
        polyphase_response(_gains(tables.HANDSET_CURVE, np.fft.rfftfreq(LANES * size, 1 / rate))),
        highpass,
        _HANDSET_RINGING * block if mode == "nb" else highpass.run_in,
    )


def _gains(curve: Sequence[tuple[int, int]], hertz: np.ndarray) -> FloatArray:
    """Read a curve as amplitude gains, relative to that at 1 kHz."""
    points, decibels = np.transpose(curve)
    relative = np.interp(hertz, points, decibels) - np.interp(1000, points, decibels)
    return np.asarray(10 ** (relative / 20))


@kernel
def normalise(row: Float32Array) -> bool:
    """Bring the peak near 1, so that squares fit in float32. Return whether there is a signal."""
    peaks = splat(0)
    whole = row.size - row.size % (2 * LANES)
    for index in range(0, whole, 2 * LANES):
        pair = maximum(absolute(load(row, index)), absolute(load(row, index + LANES)))
        peaks = maximum(peaks, pair)
    peak = float(largest(peaks))
    for index in range(whole, row.size):
        peak = max(peak, abs(row[index]))
    if peak > 0 and not 0.01 < peak < 1e5:
        for _ in range(2):  # the whole gain for a denormal peak is too large for float32
            for index in range(row.size):
                row[index] *= np.float32(1 / math.sqrt(peak))
    return peak > 0


def level_frames(meter: LevelMeter, length: int) -> FloatArray:
    """Return room for the energies of the frames that overlap so many samples."""
    return np.empty(length // (meter.plan.size - meter.overlap) + 3)


@kernel
def band_energy(
    meter: LevelMeter, signal: Float32Array, start: int, known: int, energies: FloatArray
) -> float:
    """Return the energy from 350 to 3250 Hz of a signal that begins at position `start`.

    By Parseval's theorem, that is a weighted sum of spectra. `energies` is a ring of the frames'
    shares, in which those that end by position `known` are there from an earlier call.
    """
    size, hop = meter.plan.size, meter.plan.size - meter.overlap
    first, stop = start // hop, (start + signal.size + meter.overlap) // hop + 1
    starts, count = np.empty(stop - first, np.int64), 0
    for frame in range(first, stop):
        starts[count] = frame * hop - meter.overlap - start
        count += starts[count] < 0 or start + starts[count] + size > known
    for index in range(count if known else 0):
        prefetch(signal, starts[index], starts[index] + hop)
    new = band_powers(meter.plan, signal, starts[:count], meter.window, meter.band)
    for index in range(count):
        energies[(start + starts[index] + meter.overlap) // hop % energies.size] = new[0, index]
    energy = 0.0
    for frame in range(first, stop):
        energy += energies[frame % energies.size]
    return energy


def level_gain(energy: float, axis: Axis) -> float:
    return math.sqrt(_TARGET_POWER / (energy / axis.extent + _LEAST_POWER))


@inner_kernel
def fade_ends(samples: Float32Array, count: int, first_step: float) -> None:
    """Multiply the sample j from either end by (j + first_step) / count, for j below count."""
    for j in range(count):
        samples[j] *= (j + first_step) / count
        samples[samples.size - 1 - j] *= (j + first_step) / count


@kernel
def listen(
    filters: InputFilter,
    axis: Axis,
    signal: Float32Array,
    gain: float,
    spans: tuple[tuple[int, int], tuple[int, int]],
    row: Float32Array,
) -> None:
    """Pad, level and filter two spans of a signal into `row`, where it may lie already.

    Their edges are multiples of LANES, or the signal's end.
    """
    heard = row[axis.guard :]
    for start, stop in spans:
        if start == stop:
            continue
        begins, ends = start == 0, stop == signal.size
        for padding in (row[: axis.guard * begins], heard[stop : heard.size * ends]):
            for index in range(padding.size):
                padding[index] = 0
        whole = stop - (stop - start) % LANES
        for index in range(start, whole, LANES):
            store(heard, index, gain * load(signal, index))
        for index in range(whole, stop):
            heard[index] = np.float32(gain) * signal[index]
        if filters.wideband:
            # An edge within the signal may as well fade, since it rings anyway.
            fade_ends(heard[start:stop], plain_int(_FADE), 1.0)
            filter_by_biquads(filters.highpass, heard[start:stop])
        else:
            tail = TAIL * axis.block + -stop % LANES if ends else 0
            filter_by_response(filters.plan, filters.handset, heard[start : stop + tail])
