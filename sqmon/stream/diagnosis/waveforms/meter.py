"""Finds the stretches of speech in which the output's waveform is not the lead's.

Noise and echoes leave the lead in the output, and a denoiser leaves the output in the lead. In
made-up speech neither holds the other, at the lag before it or at the lag after it. That shows only
where the path usually keeps the waveform, which is learnt for loud, medium and soft speech apart.
"""

from dataclasses import dataclass

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray, IntArray
from sqmon.dsp.cells import CORE, LEVEL, PRESENT, STRONG, VOICE, cells_in
from sqmon.dsp.jit import brief_kernel, in_place_kernel, inner_kernel, plain_int
from sqmon.stream.align.pairing import TICK, Tick
from sqmon.stream.diagnosis.waveforms.band import CELL, FRAME, band_filter, compare, extend, find
from sqmon.stream.diagnosis.waveforms.equaliser import equalise, learn, new_equaliser
from sqmon.stream.diagnosis.waveforms.impulses import ImpulseMeter
from sqmon.stream.diagnosis.waveforms.repeats import LONGEST_BLOCK, REACH, is_repeat

# A jitter buffer comes back from a loss at another lag, which must hold for longer than a packet.
SHIFT = 128  # samples to either side
PROOF_FRAMES = 3
AHEAD = cells_in(0.1)
BEHIND = (LONGEST_BLOCK + REACH + FRAME) // CELL + 1
CELLS = BEHIND + TICK + AHEAD
LOUD, MEDIUM = 0.3, 0.05  # of the speech's power

# A frame's mismatch is 1 less its correlation. Each limit is a base, and times the usual mismatch.
KEPT = 0.4
DOUBTFUL, MADE_UP = (0.12, 2.0), (0.25, 6.5)
WORST_USUAL = 0.1
HELD = 0.6  # of the weaker side, that the other must hold
DEAD, FAINT, DROWNED = 1e-3, 0.03, 2.5  # of the usual power
LEAST_FRAMES, USUAL_FRAMES = 30, 400
LEAST_MADE_UP, LEAST_BEFORE_DEAD = 2, 4  # frames
COARSE, MADE_UP_SHARE = 0.06, 0.2
BRIDGED, MATCHED_WEIGHT = 16, 5  # cells without doubt that end a run; a matched one counts more
MOST_UNJUDGED = 2.5
# Between lost packets a path is as good as ever. After a change to a coarser codec it never is.
COARSER_FRAMES, AS_EVER_WEIGHT, AS_EVER = 60, 6, (0.005, 1.0)

_LOST, _PAUSE, _WEAK, _SOFT, _MEDIUM, _LOUD = range(-3, 3)
_FRAMES, _MISMATCH, _LOG_POWER = range(3)
_LAG, _SEARCH_IN, _REPEAT_IN, _CALM, _RUN, _RUN_MADE_UP, _RUN_DEAD, _RUN_REPEATS = range(8)
_SPOKEN, _JUDGED, _INVERTED, _COARSER = range(8, 12)


@dataclass(slots=True)
class Found:
    """The stretches that ended in a tick."""

    made_up: int = 0
    made_up_cells: int = 0  # with their share of the speech that is too soft to judge
    sure_cells: int = 0  # those of them that are beyond doubt
    silent_cells: int = 0  # of other stretches, in which the output died
    repeats: int = 0
    coarser: int = 0  # 1 if the path has changed, so that its latest stretches prove nothing


NOTHING = Found()


class WaveformMeter:
    def __init__(self, rate: int) -> None:
        self.found = NOTHING
        self.impulses = ImpulseMeter()
        self._count = 0
        self._filter = band_filter(rate)
        self._tails = np.zeros((2, len(self._filter)), np.float32)
        self._band = np.zeros((3, 2, CELLS * CELL), np.float32)  # lead, output, equalised lead
        self._kinds = np.full(CELLS, _LOST, np.int64)
        self._equaliser = new_equaliser()
        self._usual = np.zeros((3, 3))
        self._state = np.zeros(12, np.int64)

    def observe(self, tick: Tick) -> None:
        self.impulses.observe(tick)
        _append(tick.audio, tick.cells, self._filter, self._tails, self._band, self._kinds)
        self._count = count = tick.count
        found = _examine(self._band, self._kinds, count, self._equaliser, self._usual, self._state)
        self.found = Found(*found) if any(found) else NOTHING

    def newest(self) -> Float32Array:
        """The last tick's lead and output at 4 kHz, until the next one."""
        return self._band[:2, 0, -self._count * CELL :]


@brief_kernel
def _append(
    audio: Float32Array,
    cells: Float32Array,
    taps: Float32Array,
    tails: Float32Array,
    band: Float32Array,
    kinds: IntArray,
) -> None:
    count = cells.shape[1]
    for side in range(2):
        extend(band[side], count * CELL, audio[side], taps, tails[side])
    for index in range(CELLS - count):
        kinds[index] = kinds[index + count]
    for index in range(count):
        lead = cells[0, index]
        kind = _WEAK if lead[VOICE] else _PAUSE
        if lead[VOICE] == STRONG:
            kind = _SOFT + (lead[CORE] > MEDIUM * lead[LEVEL]) + (lead[CORE] > LOUD * lead[LEVEL])
        present = lead[PRESENT] and cells[1, index, PRESENT]
        kinds[CELLS - count + index] = kind if present else _LOST


@in_place_kernel
def _examine(
    band: Float32Array,
    kinds: IntArray,
    count: int,
    equaliser: Float32Array,
    usual: FloatArray,
    state: IntArray,
) -> tuple[int, int, int, int, int, int]:
    lead, output, expected = band[0], band[1], band[2]
    made_up = made_up_cells = sure_cells = silent_cells = repeats = coarser = 0
    equalised = False
    for cell in range(CELLS - AHEAD - count, CELLS - AHEAD):
        kind, at = kinds[cell], cell * CELL + (CELL - FRAME) // 2
        state[_SEARCH_IN] -= 1
        state[_REPEAT_IN] -= 1
        state[_CALM] += 1
        state[_SPOKEN] += kind > _PAUSE
        if kind >= _SOFT and _is_whole(kinds, cell):
            if not equalised:
                equalise(equaliser, lead, expected, at - SHIFT - CELL)
                equalised = True
            frames, mismatch = usual[kind, _FRAMES], usual[kind, _MISMATCH]
            judged = frames >= LEAST_FRAMES and mismatch < WORST_USUAL
            doubtful = min(DOUBTFUL[0] + DOUBTFUL[1] * mismatch, KEPT)
            match, power = _follow(expected, output[0], kinds, cell, 1 - doubtful, judged, state)
            state[_JUDGED] += judged
            if judged and _has_grown_coarser(1 - match, mismatch, state):
                coarser = 1
                for each in usual:
                    each[_FRAMES] = 0
                state[_RUN] = state[_RUN_MADE_UP] = 0
                continue
            if 1 - match < KEPT and not state[_RUN_MADE_UP]:  # a decoder is slow to recover
                usual[kind, _FRAMES] = frames = min(frames + 1, USUAL_FRAMES)
                usual[kind, _MISMATCH] += (1 - match - mismatch) / frames
                usual[kind, _LOG_POWER] += (np.log(power) - usual[kind, _LOG_POWER]) / frames
                if kind > _SOFT and cell % 4 == 0 and not state[_INVERTED]:
                    learn(equaliser, lead, 2 * at + state[_LAG], output[0], at)
            due = state[_REPEAT_IN] <= 0 and not state[_RUN_REPEATS]
            if 1 - match >= KEPT and due and (judged or kind == _LOUD):
                state[_REPEAT_IN] = 2 if judged else 6
                if is_repeat(lead, output, at, judged):
                    state[_RUN_REPEATS], state[_CALM] = 1, 0
                    repeats += 1
            if 1 - match <= doubtful:
                state[_CALM] += MATCHED_WEIGHT - 1
            elif judged:
                power /= np.exp(usual[kind, _LOG_POWER])
                state[_RUN] += 1
                state[_CALM] = 0
                state[_RUN_DEAD] |= power < DEAD
                state[_RUN_MADE_UP] += (
                    1 - match > MADE_UP[0] + MADE_UP[1] * mismatch
                    and match * np.sqrt(max(power, 1 / power)) < HELD
                    and FAINT < power < DROWNED
                )
        if state[_CALM] > BRIDGED:
            unjudged = min(state[_SPOKEN] / max(state[_JUDGED], 1), MOST_UNJUDGED)
            cells = int(state[_RUN] * unjudged + 0.5)
            if _is_made_up(state, usual[_MEDIUM, _MISMATCH]):
                made_up, sure_cells = made_up + 1, sure_cells + state[_RUN_MADE_UP]
                made_up_cells += cells
            elif state[_RUN_DEAD] and not state[_RUN_REPEATS]:
                silent_cells += cells
            state[_RUN] = state[_RUN_MADE_UP] = state[_RUN_DEAD] = state[_RUN_REPEATS] = 0
    if state[_SPOKEN] > 8 * USUAL_FRAMES:
        state[_SPOKEN], state[_JUDGED] = state[_SPOKEN] // 2, (state[_JUDGED] + 1) // 2
    return made_up, made_up_cells, sure_cells, silent_cells, repeats, coarser


@inner_kernel
def _has_grown_coarser(mismatch: float, usual: float, state: IntArray) -> bool:
    if mismatch <= AS_EVER[0] + AS_EVER[1] * usual:
        state[_COARSER] = max(state[_COARSER] - AS_EVER_WEIGHT, 0)
    elif mismatch < KEPT:
        state[_COARSER] = (state[_COARSER] + 1) % COARSER_FRAMES
        return bool(state[_COARSER] == 0)
    return False


@inner_kernel
def _is_made_up(state: IntArray, usual_mismatch: float) -> bool:
    """Judge a run of doubtful frames. A coarse codec has long ones, with a bad frame or two."""
    least = LEAST_BEFORE_DEAD if state[_RUN_DEAD] else LEAST_MADE_UP
    if usual_mismatch > COARSE:
        least = max(least, LEAST_MADE_UP + 1, int(MADE_UP_SHARE * state[_RUN]) + 1)
    return bool(state[_RUN_MADE_UP] >= least and not state[_RUN_REPEATS])


@inner_kernel
def _is_whole(kinds: IntArray, cell: int) -> bool:
    whole = True
    for near in range(cell - 3, cell + 4):
        whole &= kinds[near] != _LOST
    return whole


@inner_kernel
def _follow(
    expected: Float32Array,
    output: Float32Array,
    kinds: IntArray,
    cell: int,
    good: float,
    judged: bool,
    state: IntArray,
) -> tuple[float, float]:
    """Compare a cell's frame at the lag in use, or at a better one that holds from here on."""
    at, frame = cell * CELL + (CELL - FRAME) // 2, plain_int(FRAME)
    match, power = compare(output, at, expected, 2 * at + state[_LAG], frame)
    match *= 1 - 2 * state[_INVERTED]
    if match >= good or state[_SEARCH_IN] > 0:
        return match, power
    start, length = at + FRAME // 2, plain_int(PROOF_FRAMES * FRAME)
    lag = find(output, start, length, expected, start - SHIFT, plain_int(2 * SHIFT)) - 2 * start
    proof, _ = compare(output, start, expected, 2 * start + lag, length)
    sign, holds = np.sign(proof), abs(proof) > good  # behind a steep filter, polarity is a guess
    for first in range(start, start + length, FRAME):
        if kinds[(first + FRAME // 2) // CELL] >= _SOFT:
            holds &= sign * compare(output, first, expected, 2 * first + lag, frame)[0] > 1 - KEPT
    shifted, shifted_power = compare(output, at, expected, 2 * at + lag, frame)
    if holds and sign * shifted > match:
        state[_LAG], state[_INVERTED] = lag, sign < 0
        return sign * shifted, shifted_power
    state[_SEARCH_IN] = 2 if judged else 20
    return match, power
