"""Each role's recent speech level and clipping, and the output's dropouts."""

import math
from dataclasses import dataclass

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray, IntArray
from sqmon.dsp.cells import FLAT, LEVEL, MEAN, PEAK, POWER, PRESENT, SOUND, STRONG, VOICE
from sqmon.dsp.jit import brief_kernel, in_place_kernel, inner_kernel, plain_int
from sqmon.stream.align.mute import DEAD

# How many ticks of speech, of a quarter of a second each, a figure looks back on.
DROPOUT_TICKS, LEVEL_TICKS, GAIN_TICKS = 32, 16, 4
CEILING_TOLERANCE = 0.07
DROPOUT_DEPTH, HOLE_DEPTH = 1e-3, 1e-5  # below the reference's own cell
DROPOUT_PROOF = 3  # strong cells in a run of dead ones
LEAST_GAIN = 10**-3.5

_CELLS, _POWER, _MEAN, _MEAN_SQUARE, _PEAK, _FLAT, _DROPOUTS = range(7)
_TICKS, _RUN_SPEECH, _RUN_PROOF, _RUN_HOLE = range(4)


@dataclass(slots=True)
class Levels:
    """Powers are mean squares. `floor` and `lull` are a `FloorMeter`'s, and may be NaN."""

    speech_cells: float
    power: float
    clipped_ratio: float
    floor: float
    lull: float


class LevelMeter:
    def __init__(self, cell: int) -> None:
        self.dropout_cells = 0.0  # in recent speech
        self._cell = cell
        self._speech = np.zeros((3, DROPOUT_TICKS, 7))
        self._state = np.zeros(4, np.int64)

    def observe(self, cells: Float32Array, dead: bool, kinds: IntArray) -> tuple[int, float]:
        """Take a tick's cells of all roles, and set `kinds` to 1 (speech), 0 (pause) or -1.

        That is for audio that was lost, and for music, whose lulls are no noise floor.

        Return how many cells of speech had a dead output, and the gain in power of this moment.
        """
        dropouts, self.dropout_cells, gain = _observe(cells, dead, kinds, self._speech, self._state)
        return dropouts, gain

    def levels(self, row: int, floor: float, lull: float) -> Levels:
        cells, power, flat = _summarise(self._speech[row], self._state[_TICKS])
        return Levels(cells, power, flat / (max(cells, 1) * self._cell), floor, lull)

    def ticks_at_ceiling(self, tolerance: float = CEILING_TOLERANCE) -> int:
        """In how many recent ticks of speech the output reached its highest peak."""
        recent = (self._state[_TICKS] - np.arange(1, LEVEL_TICKS + 1)) % DROPOUT_TICKS
        peaks = self._speech[1, recent, _PEAK]
        return int((peaks > peaks.max() * (1 - tolerance)).sum())

    def crest_ratio(self, source: int) -> float:
        """The output's crest factor over another row's, in loud speech. Clipping lowers it."""
        return _crest_ratio(self._speech[1], self._speech[source], self._state[_TICKS])


@in_place_kernel
def _observe(
    cells: Float32Array, dead: bool, kinds: IntArray, speech: FloatArray, state: IntArray
) -> tuple[int, float, float]:
    spoken, music = 0, False
    for index in range(len(kinds)):
        music |= cells[0, index, SOUND] > cells[0, index, VOICE]
    for index in range(len(kinds)):
        kinds[index] = 1 if cells[0, index, VOICE] else -1 if music else 0
        for row in range(len(cells)):
            if not cells[row, index, PRESENT]:
                kinds[index] = -1
        spoken += kinds[index] > 0
    slot = state[_TICKS] % DROPOUT_TICKS
    if spoken:
        state[_TICKS] += 1
        for row in range(3):
            sums = speech[row, slot]
            for column in range(len(sums)):
                sums[column] = 0
            if row < len(cells):
                _sum_speech(cells[row], kinds, sums)
    usual_gain = min(_gain(speech, state[_TICKS], plain_int(DROPOUT_TICKS)), 1.0)
    dropouts = spoken if dead else _count_dropouts(cells, kinds, usual_gain, state)
    speech[1, slot, _DROPOUTS] += dropouts
    recent = 0.0
    for tick in range(DROPOUT_TICKS):
        recent += speech[1, tick, _DROPOUTS]
    return dropouts, recent, _gain(speech, state[_TICKS], plain_int(GAIN_TICKS))


@inner_kernel
def _sum_speech(cells: Float32Array, kinds: IntArray, sums: FloatArray) -> None:
    for index in range(len(cells)):
        if kinds[index] > 0:
            sums[_CELLS] += 1
            sums[_POWER] += cells[index, POWER]
            sums[_MEAN] += cells[index, MEAN]
            sums[_MEAN_SQUARE] += np.float64(cells[index, MEAN]) ** 2
            sums[_PEAK] = max(sums[_PEAK], cells[index, PEAK])
    for index in range(len(cells)):
        # Any waveform has a sample or two at its peak. A clipped one stays there.
        if kinds[index] > 0 and cells[index, PEAK] > sums[_PEAK] * (1 - CEILING_TOLERANCE):
            sums[_FLAT] += cells[index, FLAT] if cells[index, FLAT] > 2 else 0


@inner_kernel
def _gain(speech: FloatArray, ticks: int, count: int) -> float:
    """The output's power over the lead's, in the last `count` ticks of speech."""
    source = output = 0.0
    for back in range(1, count + 1):
        source += speech[0, (ticks - back) % DROPOUT_TICKS, _POWER]
        output += speech[1, (ticks - back) % DROPOUT_TICKS, _POWER]
    return max(output / source, LEAST_GAIN) if source else np.nan


@inner_kernel
def _count_dropouts(cells: Float32Array, kinds: IntArray, gain: float, state: IntArray) -> int:
    """Count the speech in runs of dead output.

    A gate may close on soft speech beside a pause, so a run counts only if it takes strong speech,
    or is a hole with live speech on both sides.
    """
    count = 0
    for index in range(len(kinds)):
        lead, power = cells[0, index], cells[1, index, POWER] / gain
        if kinds[index] > 0 and power <= DEAD * lead[LEVEL]:
            state[_RUN_SPEECH] += 1
            state[_RUN_PROOF] += lead[VOICE] == STRONG and power <= DROPOUT_DEPTH * lead[POWER]
            state[_RUN_HOLE] += state[_RUN_HOLE] > 0 and power <= HOLE_DEPTH * lead[POWER]
            if state[_RUN_PROOF] >= DROPOUT_PROOF:
                count += state[_RUN_SPEECH]
                state[_RUN_SPEECH] = 0
            continue
        if kinds[index] > 0 and state[_RUN_HOLE] > DROPOUT_PROOF:
            count += state[_RUN_SPEECH]
        state[_RUN_SPEECH] = state[_RUN_PROOF] = 0
        state[_RUN_HOLE] = kinds[index] > 0
    return count


@brief_kernel
def _summarise(speech: FloatArray, ticks: int) -> tuple[float, float, float]:
    """Return the cells of speech, their power less any DC, and their samples at the ceiling."""
    sums = np.zeros(speech.shape[1])
    ceiling = 0.0
    for back in range(1, LEVEL_TICKS + 1):
        ceiling = max(ceiling, speech[(ticks - back) % DROPOUT_TICKS, _PEAK])
    for back in range(1, LEVEL_TICKS + 1):
        tick = speech[(ticks - back) % DROPOUT_TICKS]
        for column in range(len(sums)):
            if column != _FLAT or tick[_PEAK] > ceiling * (1 - CEILING_TOLERANCE):
                sums[column] += tick[column]
    count = max(sums[_CELLS], 1.0)
    power = (sums[_POWER] + sums[_MEAN_SQUARE]) / count - (sums[_MEAN] / count) ** 2
    return sums[_CELLS], max(power, 0.0), sums[_FLAT]


@in_place_kernel
def _crest_ratio(output: FloatArray, source: FloatArray, ticks: int) -> float:
    total = weights = 0.0
    for back in range(1, LEVEL_TICKS + 1):
        ours, theirs = (
            output[(ticks - back) % DROPOUT_TICKS],
            source[(ticks - back) % DROPOUT_TICKS],
        )
        if ours[_POWER] > 0 and theirs[_POWER] > 0:
            weight = theirs[_PEAK] ** 4
            total += weight * (ours[_PEAK] / theirs[_PEAK]) ** 2 * theirs[_POWER] / ours[_POWER]
            weights += weight
    return math.sqrt(total / weights) if weights else 1.0
