"""Finds moments in which the output is loud, and nothing in its source accounts for that."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sqmon.dsp.arrays import BoolArray, Float32Array, FloatArray
from sqmon.dsp.cells import CELLS_PER_SECOND, PRESENT, VOICE, WIDE
from sqmon.dsp.jit import in_place_kernel, inner_kernel, summing_kernel
from sqmon.stream.align.pairing import Tick

FRAME = 5  # cells
PER_SECOND = CELLS_PER_SECOND // FRAME
HISTORY = 13 * PER_SECOND

# Powers and their ratios, above 300 Hz.
LOUD = 10**-1.4  # of the output's speech; comfort noise lies further down
USUAL_SPEECH, FAINTEST_SPEECH = 10**-2.5, 10**-3.7  # before any is heard; and the least assumed
MARGIN = 10.0  # over the source at the path's gain
UNKNOWN_GAIN, MOST_GAIN = 10**1.5, 10**3.5  # that a gain control may give a quiet room
GAIN_STEP = 10 ** (2.0 / PER_SECOND)  # a gain control creeps; an intruder jumps
COHERENT = 0.25  # a correlation of waveforms from which the sound is the source's, at any gain
RING = 10 ** (-6.0 / PER_SECOND)  # a room, a codec or concealment may prolong a sound so much
HOLD = 10 ** (-0.5 / PER_SECOND)  # the same, while the delay is unknown
OVER_HISS = 5.0  # over the quietest moment of the talk around it; what goes on under that is noise
FILLED = 0.05  # of a frame, in all of its cells but one; a click leaves more of them empty
LEVEL_FRAMES, TALK_FRAMES = 3 * PER_SECOND, 3 * PER_SECOND // 2

# In frames.
SHORTEST = 3
EARLY, EARLY_UNALIGNED = PER_SECOND // 8, 3 * PER_SECOND  # by which the output may lead its source
PATIENCE = 3 * PER_SECOND  # for the talk that follows
COPY_LAGS = (-PER_SECOND // 2, 3 * PER_SECOND // 2)
COPY_LIKENESS, COPY_RANGE = 0.87, 10**-2.0

# The columns of a frame. It is EXPOSED if a loud sound would be a stray, and STRAY if it has one.
# HISS is the most that can lie under it, if it is talk.
_SOURCE, _OUTPUT, _ALLOWED, _HISS, _ALIGNED, _EXPOSED, _STRAY = range(7)
_NOW, _STRAYS, _TALK, _SOURCE_LEVEL, _LEVEL, _RINGING, _HELD, _CREPT = range(8)


class StrayMeter:
    """`level` is the output's speech, and `allowed_gain` the most that the path can explain."""

    def __init__(self) -> None:
        self.suspects = 0  # frames of the history, by what came before them alone
        self.aligned = False
        self.level, self.allowed_gain = USUAL_SPEECH, MARGIN * UNKNOWN_GAIN
        self._frames = np.zeros((HISTORY, 7), np.float32)
        self._frames[:, _HISS] = np.inf
        self._talk = np.zeros(TALK_FRAMES, np.float32)
        self._state = np.zeros(8)

    def observe(self, tick: Tick) -> None:
        self.suspects, self.aligned, self.level, self.allowed_gain = _observe(
            tick.cells, tick.audio, tick.fault is None, self._frames, self._talk, self._state
        )

    def seconds(self, *, presumed: bool) -> float:
        """Of the suspects, return how much is left once what came after them is known too.

        With `presumed`, a suspect counts until the talk after it has cleared it.
        """
        frames = np.roll(self._frames, -int(self._state[_NOW]), axis=0).T
        source, output, allowed, hiss, aligned, exposed, _ = frames
        frames[_EXPOSED:, : COPY_LAGS[1]] = 0  # what these could be a copy of is forgotten
        at = np.flatnonzero(frames[_STRAY])
        coming = np.pad(source, (0, EARLY_UNALIGNED), constant_values=np.inf)
        ahead = sliding_window_view(coming, EARLY_UNALIGNED + 1)[at]
        soon = np.where(aligned[at], ahead[:, : EARLY + 1].max(axis=1), ahead.max(axis=1))
        talk = np.flatnonzero(hiss < np.inf)
        following = talk.searchsorted(at)
        in_talk = np.pad(hiss[talk], (0, TALK_FRAMES), constant_values=np.inf)
        quietest = sliding_window_view(in_talk, TALK_FRAMES)[following].min(axis=1)
        unheard = len(talk) - following < (TALK_FRAMES if presumed else 1)
        over_hiss = (output[at] > OVER_HISS * quietest) | (unheard & (at < HISTORY - PATIENCE))
        at = at[(output[at] > soon * allowed[at]) & over_hiss]
        runs = np.diff(np.flatnonzero(np.diff(at, prepend=-2, append=2 * HISTORY) > 1))
        count = int(runs[runs >= SHORTEST].sum())
        return count / PER_SECOND if count and not _is_copy(source, output, exposed > 0) else 0.0


def _is_copy(source: Float32Array, output: Float32Array, chosen: BoolArray) -> bool:
    """Whether the output follows the source at another lag, as an echo or a moved delay does."""
    shifted = sliding_window_view(np.pad(source, (COPY_LAGS[1], -COPY_LAGS[0])), HISTORY)
    envelopes = np.vstack([output[chosen], shifted[:, chosen]])
    envelopes = np.log(envelopes + COPY_RANGE * envelopes.max(axis=1, keepdims=True) + 1e-20)
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    envelopes /= np.sqrt((envelopes**2).sum(axis=1, keepdims=True)) + 1e-3
    return bool((envelopes[1:] * envelopes[0]).sum(axis=1).max() > COPY_LIKENESS)


@in_place_kernel
def _observe(
    cells: Float32Array,
    audio: Float32Array,
    faultless: bool,
    frames: Float32Array,
    talk: Float32Array,
    state: FloatArray,
) -> tuple[int, bool, float, float]:
    size, count = audio.shape[1] // cells.shape[1], cells.shape[1]
    level, allowed, all_aligned = USUAL_SPEECH, MARGIN * UNKNOWN_GAIN, faultless
    hiss = talk[0]
    for power in talk:
        hiss = min(hiss, power)
    for first in range(0, count, FRAME):
        stop = min(first + FRAME, count)
        source, output, aligned, talks = _sum_frame(cells, first, stop)
        aligned &= faultless
        all_aligned &= aligned
        if talks := talks and aligned:
            state[_TALK] += 1
            weight = 1 / min(state[_TALK], LEVEL_FRAMES)
            state[_SOURCE_LEVEL] += weight * (source - state[_SOURCE_LEVEL])
            state[_LEVEL] += weight * (output - state[_LEVEL])
        gain = 1.0 if aligned else UNKNOWN_GAIN
        if state[_TALK] >= PER_SECOND // 2:
            level = max(state[_LEVEL], FAINTEST_SPEECH)
            gain = max(state[_LEVEL] / (state[_SOURCE_LEVEL] + 1e-20), 1.0)
        under = max(output - gain * source, output / 3) if talks else np.inf
        if talks:
            talk[int(state[_TALK]) % TALK_FRAMES] = under
        state[_RINGING] = max(state[_RINGING] * RING, source, 1e-20)
        state[_HELD] = max(state[_HELD] * HOLD, source, 1e-20)
        cover, crept = state[_RINGING if aligned else _HELD], max(state[_CREPT], gain)
        allowed = MARGIN * crept
        stray = output > cover * allowed
        if not stray:
            wanted = min(output / cover, MOST_GAIN)
            state[_CREPT] = min(max(wanted, crept / GAIN_STEP), crept * GAIN_STEP)
        stray &= output > max(LOUD * level, OVER_HISS * hiss)
        filled = 0
        for index in range(first, stop):
            filled += cells[1, index, WIDE] > FILLED * output
        stray &= filled >= stop - first - 1
        for row in range(0, len(audio) * stray, 2):
            span = slice(first * size, stop * size)
            stray &= not _is_coherent(audio[row, span], audio[1, span])
        frame = frames[int(state[_NOW])]
        state[_NOW] = (state[_NOW] + 1) % HISTORY
        state[_STRAYS] += stray - frame[_STRAY]
        frame[_SOURCE], frame[_OUTPUT], frame[_ALLOWED] = source, output, allowed
        frame[_HISS], frame[_ALIGNED] = under, aligned
        frame[_EXPOSED], frame[_STRAY] = stray or cover * allowed < LOUD * level, stray
    return int(state[_STRAYS]), all_aligned, level, allowed


@inner_kernel
def _sum_frame(cells: Float32Array, first: int, stop: int) -> tuple[float, float, bool, bool]:
    """Return the powers of source and output, whether the output is in place, and if it is talk."""
    source = output = 0.0
    aligned = talks = True
    for index in range(first, stop):
        loudest = np.float32(0)
        for row in range(0, len(cells), 2):
            known = cells[row, index, PRESENT] > 0  # what was lost may have been as loud
            loudest = max(loudest, cells[row if known else 1, index, WIDE])
        source += np.float64(loudest)
        output += cells[1, index, WIDE]
        aligned &= cells[1, index, PRESENT] > 0
        talks &= cells[0, index, VOICE] > 0
    return source / (stop - first), output / (stop - first), aligned, talks


@summing_kernel
def _is_coherent(source: Float32Array, output: Float32Array) -> bool:
    """By the slopes of the waveforms, since rumble and DC correlate by chance."""
    both = ours = theirs = 0.0
    for n in range(len(source) - 1):
        x, y = np.float64(source[n + 1] - source[n]), np.float64(output[n + 1] - output[n])
        both, ours, theirs = both + x * y, ours + x * x, theirs + y * y
    return bool(both * both > COHERENT**2 * ours * theirs)
