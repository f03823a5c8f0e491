"""The third-octave envelopes that STOI and ESTOI compare.

The signals go to 10 kHz, frames in which the reference is silent are dropped, and the rest are
overlap-added and framed again. A frame's band values thus depend on which frames are kept on
either side of it, and on nothing else. So a later window redoes only frames with new neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from sqmon.dsp import polyphase
from sqmon.dsp.arrays import Float32Array, IntArray
from sqmon.dsp.framing import Signal, hann
from sqmon.dsp.jit import allocating_kernel, inner_kernel, kernel, plain_int
from sqmon.dsp.lanes.fft import FftPlan, fft_plan, lane_window
from sqmon.dsp.lanes.spectra import Bands, power_spectra, sparse_bands, sum_bands
from sqmon.dsp.lanes.vector import LANES, load, spaced_starts, splat, store, total
from sqmon.dsp.polyphase import Resampler, resample_span
from sqmon.errors import NoSpeechError, TooShortError

RATE = 10000
HOP = 128
FRAME = 2 * HOP
BANDS = 15
SEGMENT = 30  # frames that are correlated at once
SCORES_ROW = 2 * BANDS
SILENCE = 1e-4  # of the strongest frame's energy

_LEAST_SECONDS = math.ceil((FRAME + SEGMENT * HOP + 1) * 100 / RATE) / 100
_MOST_HOPS_HELD = 1024
_WINDOW = lane_window(hann(FRAME))
_PLAN = fft_plan(2 * FRAME)
_EDGES = np.array([7, 9, 11, 14, 17, 22, 27, 34, 43, 55, 69, 87, 109, 138, 174, 219])[:, None]
_THIRD_OCTAVES = sparse_bands((_EDGES[:-1] <= np.arange(FRAME)) & (np.arange(FRAME) < _EDGES[1:]))


class Envelopes(NamedTuple):
    """Row b of `values` is the reference's band b, and row BANDS + b the processed side's.

    Rows of `frames` values lie end to end. The last, SCORES_ROW, is where STOI keeps the score of
    the segment that begins at each frame. It is NaN for a segment that no earlier window held.
    """

    values: Float32Array
    frames: int

    @property
    def segments(self) -> int:
        return self.frames - SEGMENT + 1


class _Hops(NamedTuple):
    """A window of one signal, resampled a hop at a time on demand. Hops count from `first`."""

    signal: Float32Array
    start: int
    first: int
    samples: Float32Array  # [slot, HOP]; hop h can only be in slot h % slots
    held: IntArray  # 1 + the hop in each slot


class EnvelopeTrack:
    """The envelopes of the latest window of a stream."""

    __slots__ = ("_energies", "_envelopes", "_first", "_rate", "_resampler")

    def __init__(self, rate: int) -> None:
        self._rate, self._resampler = rate, polyphase.design(rate, RATE)
        self._first = 0  # the number of the frame of _energies[0]
        self._energies = np.empty(0, np.float32)
        self._envelopes = Envelopes(np.empty(0, np.float32), 0)

    def advance(
        self,
        reference: Signal,
        processed: Signal,
        start: int = 0,
        twin: "EnvelopeTrack | None" = None,
    ) -> Envelopes:
        """Return the envelopes of the window that begins at sample `start`.

        A `twin` has just taken the same reference with another output, and spares that half.
        """
        resampler, length = self._resampler, len(reference)
        first = -(-polyphase.outputs_before(resampler, start) // HOP)
        count = (polyphase.outputs_before(resampler, start + length) - FRAME - 1) // HOP + 1 - first
        if count <= SEGMENT:
            raise TooShortError(
                f"the audio is too short: it has {length} samples, but STOI and ESTOI need at "
                f"least {math.ceil(_LEAST_SECONDS * self._rate)} ({_LEAST_SECONDS} s of speech)."
            )
        shift = first - self._first
        earlier = self._energies if shift >= 0 else self._energies[:0]
        known = earlier[shift:-1][:count]  # the last frame may have lacked the filter's tail
        slots = min(count - len(known) + LANES, _MOST_HOPS_HELD)
        clean, output = _hops(reference, start, first, slots), _hops(processed, start, first, slots)

        energies = (
            twin._energies if twin else _frame_energies(resampler, clean, _WINDOW, known, count)
        )
        kept, stale, values = _carry_over(energies, earlier, shift, *self._envelopes)
        if len(kept) <= SEGMENT:
            raise NoSpeechError(
                f"the reference has too little speech: {len(kept) * HOP / RATE:.2f} s, but STOI "
                f"and ESTOI need at least {_LEAST_SECONDS} s."
            )
        if twin:
            rows = BANDS * twin._envelopes.frames
            values[:rows] = twin._envelopes.values[:rows]
        sides, first_side = (clean, output), 1 if twin else 0
        _analyse(resampler, sides, first_side, _PLAN, _WINDOW, _THIRD_OCTAVES, kept, stale, values)
        self._first, self._energies = first, energies
        self._envelopes = Envelopes(values, len(kept) - 1)
        return self._envelopes


def _hops(signal: np.ndarray, start: int, first: int, slots: int) -> _Hops:
    samples, held = np.empty((slots, HOP), np.float32), np.zeros(slots, np.int64)
    return _Hops(np.asarray(signal, np.float32), start, first, samples, held)


@inner_kernel
def _fetch(resampler: Resampler, hops: _Hops, hop: int) -> int:
    """Return where a hop is in `hops.samples`, until the next fetch."""
    slot = hop % len(hops.held)
    if hops.held[slot] != hop + 1:
        hops.held[slot] = hop + 1
        first = (hops.first + hop) * HOP
        resample_span(resampler, hops.signal, hops.start, first, hops.samples[slot])
    return slot * HOP


@kernel
def _frame_energies(
    resampler: Resampler, hops: _Hops, window: Float32Array, known: Float32Array, count: int
) -> Float32Array:
    """Extend the `known` energies of the reference's windowed frames to `count` frames."""
    energies = np.empty(count, np.float32)
    for frame in range(len(known)):
        energies[frame] = known[frame]
    for frame in range(len(known), count):
        squares = splat(0)
        for half in range(2):
            place = _fetch(resampler, hops, frame + half)
            for n in range(0, HOP, LANES):
                windowed = load(window, half * HOP + n) * load(hops.samples, place + n)
                squares += windowed * windowed
        energies[frame] = total(squares)
    return energies


@allocating_kernel
def _loud_frames(energies: Float32Array) -> IntArray:
    strongest = np.float32(0)
    for energy in energies:
        strongest = energy if energy > strongest else strongest
    frames, count = np.empty(len(energies), np.int64), 0
    for frame in range(len(energies)):
        frames[count] = frame
        count += not energies[frame] <= SILENCE * strongest  # a NaN is kept, and so shows
    return frames[:count]


@kernel(nogil=False)  # a few microseconds on a live window
def _carry_over(
    energies: Float32Array,
    old_energies: Float32Array,
    shift: int,
    old_values: Float32Array,
    old_frames: int,
) -> tuple[IntArray, IntArray, Float32Array]:
    """Choose the frames to keep, and copy the values of those with unchanged neighbours.

    Return the kept frames, the columns of `values` that are yet to be computed, and `values`.
    """
    kept, old = _loud_frames(energies), _loud_frames(old_energies)
    for place in range(len(old)):
        old[place] -= shift
    frames = max(len(kept) - 1, 0)  # framing the rebuilt signal leaves out the last
    values = np.empty((SCORES_ROW + 1) * frames, np.float32)
    for place in range(SCORES_ROW * frames, len(values)):
        values[place] = np.nan
    stale = np.empty(frames, np.int64)
    count = column = place = 0
    while column < frames:
        while place < len(old) and old[place] < kept[column]:
            place += 1
        run = 0
        if place + column == 0 or (min(place, column) > 0 and old[place - 1] == kept[column - 1]):
            most = min(len(old) - place, len(kept) - column)
            while run < most and old[place + run] == kept[column + run]:
                run += 1
        if run < 2:
            stale[count] = column
            count, column = count + 1, column + 1
            continue
        for row in range(SCORES_ROW + 1):
            source, target = old_values[row * old_frames + place :], values[row * frames + column :]
            for n in range(run - (SEGMENT if row == SCORES_ROW else 1)):
                target[n] = source[n]
        column += run - 1
    return kept, stale[:count], values


@inner_kernel
def _rebuild(
    resampler: Resampler,
    hops: _Hops,
    window: Float32Array,
    kept: IntArray,
    column: int,
    frame: Float32Array,
) -> None:
    """Write a frame of the signal that the kept, windowed frames add up to."""
    for half in range(2):
        place = _fetch(resampler, hops, kept[column + half])
        for n in range(0, HOP, LANES):
            store(frame, half * HOP + n, load(window, n) * load(hops.samples, place + n))
        if column + half > 0:
            place = _fetch(resampler, hops, kept[column + half - 1] + 1)
            for n in range(0, HOP, LANES):
                fading = load(window, HOP + n) * load(hops.samples, place + n)
                store(frame, half * HOP + n, load(frame, half * HOP + n) + fading)


@kernel
def _analyse(
    resampler: Resampler,
    sides: tuple[_Hops, _Hops],
    first_side: int,
    plan: FftPlan,
    window: Float32Array,
    bands: Bands,
    kept: IntArray,
    stale: IntArray,
    values: Float32Array,
) -> None:
    """Fill the stale columns with the root of each band's power."""
    rebuilt = np.empty((LANES, FRAME), np.float32)
    flat = rebuilt.reshape(LANES * FRAME)
    work = np.empty(plan.size * LANES, np.float32)
    power = np.empty((FRAME + 1) * LANES, np.float32)
    sums = np.empty(BANDS * LANES, np.float32)
    for side in range(first_side, 2):
        for first in range(0, len(stale), LANES):
            count = min(LANES, len(stale) - first)
            for index in range(count):
                _rebuild(resampler, sides[side], window, kept, stale[first + index], rebuilt[index])
            power_spectra(plan, flat[: count * FRAME], spaced_starts(0, FRAME), window, work, power)
            sum_bands(bands, power, sums, plain_int(0), plain_int(LANES))
            for band in range(BANDS):
                row = (side * BANDS + band) * (len(kept) - 1)
                for index in range(count):
                    values[row + stale[first + index]] = math.sqrt(sums[band * LANES + index])
