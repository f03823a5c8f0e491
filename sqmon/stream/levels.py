"""Each role's recent speech level, noise floor and clipping, and the output's dropouts."""

import math
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray, IntArray
from sqmon.dsp.cells import FLAT, LEVEL, MEAN, PEAK, POWER, PRESENT, STRONG, VOICE, cells_in
from sqmon.dsp.jit import kernel
from sqmon.stream.mute import DEAD

SPEECH_TICKS = 32  # about 8 s of speech
GAIN_TICKS = 4
PAUSES = 9
PAUSE_CELLS, PAUSE_GUARD = cells_in(0.05), cells_in(0.015)
CEILING_TOLERANCE = 0.07
DROPOUT_DEPTH, HOLE_DEPTH = 1e-3, 1e-5  # below the reference's own cell
DROPOUT_PROOF = 3  # strong cells in a run of dead ones
LEAST_GAIN = 10**-3.5

_CELLS, _POWER, _MEAN, _MEAN_SQUARE, _PEAK, _FLAT, _DROPOUTS = range(7)
_TICKS, _PAUSES, _RUN_SPEECH, _RUN_PROOF, _RUN_HOLE = range(5)


class Levels(NamedTuple):
    """Powers are mean squares. `floor` is NaN until there has been a pause."""

    speech_cells: float
    power: float
    floor: float
    clipped_cells: float  # the number of samples at the ceiling, over the samples in a cell
    dropout_cells: float


class LevelMeter:
    def __init__(self, cell: int) -> None:
        self._cell = cell
        self._speech = np.zeros((3, SPEECH_TICKS, 7))
        self._floors = np.full((4, PAUSES), np.nan)  # the last row: the output's, less its gain
        self._state = np.zeros(5, np.int64)

    def observe(self, cells: Float32Array, dead: bool) -> int:
        """Take a tick's cells of all roles. Return how many cells of speech had a dead output."""
        return _observe(cells, dead, self._speech, self._floors, self._state)

    def levels(self, row: int) -> Levels:
        cells, power, floor, flat, dropouts = _summarise(self._speech[row], self._floors[row])
        return Levels(cells, power, floor, flat / self._cell, dropouts)

    def output_floor_at_unit_gain(self) -> float:
        """Each pause counts at the gain of its time, so that a change of level is not noise."""
        return _median(self._floors[3])

    def crest_ratio(self, source: int) -> float:
        """The output's crest factor over another row's, in loud speech. Clipping lowers it."""
        return _crest_ratio(self._speech[1], self._speech[source])


@kernel(nogil=False)
def _observe(
    cells: Float32Array, dead: bool, speech: FloatArray, floors: FloatArray, state: IntArray
) -> int:
    shared = np.empty(cells.shape[1], np.int64)  # 1 for speech, 0 for a pause, -1 if lost
    spoken = 0
    for index in range(len(shared)):
        shared[index] = cells[0, index, VOICE] > 0
        for row in range(len(cells)):
            if not cells[row, index, PRESENT]:
                shared[index] = -1
        spoken += shared[index] > 0
    quietest = _quietest_pause(cells[0], shared)
    if quietest >= 0:
        for row in range(3):
            floors[row, state[_PAUSES] % PAUSES] = (
                _power(cells[row, quietest : quietest + PAUSE_CELLS])
                if row < len(cells)
                else np.nan
            )
        gain = _gain(speech, state[_TICKS], GAIN_TICKS, cells, shared)
        floors[3, state[_PAUSES] % PAUSES] = floors[1, state[_PAUSES] % PAUSES] / gain
        state[_PAUSES] += 1
    dropouts = spoken if dead else _count_dropouts(cells, shared, speech, state)
    if spoken:
        slot = state[_TICKS] % SPEECH_TICKS
        state[_TICKS] += 1
        for row in range(3):
            sums = speech[row, slot]
            for column in range(len(sums)):
                sums[column] = 0
            if row < len(cells):
                _sum_speech(cells[row], shared, sums)
        speech[1, slot, _DROPOUTS] = dropouts
    return dropouts


@kernel
def _quietest_pause(lead: Float32Array, shared: IntArray) -> int:
    """Return the start of the lead's quietest stretch that is clear of speech, or -1."""
    best, lowest, run = -1, np.inf, 0
    for index in range(len(shared)):
        run = run + 1 if shared[index] == 0 else 0
        if run >= PAUSE_CELLS + 2 * PAUSE_GUARD:
            start = index + 1 - PAUSE_GUARD - PAUSE_CELLS
            power = _power(lead[start : start + PAUSE_CELLS])
            if power < lowest:
                best, lowest = start, power
    return best


@kernel
def _power(cells: Float32Array) -> float:
    """The mean square, less any DC offset."""
    total = mean = 0.0
    for index in range(len(cells)):
        total += cells[index, POWER] + np.float64(cells[index, MEAN]) ** 2
        mean += cells[index, MEAN]
    return max(total / len(cells) - (mean / len(cells)) ** 2, 0.0)


@kernel
def _sum_speech(cells: Float32Array, shared: IntArray, sums: FloatArray) -> None:
    for index in range(len(cells)):
        if shared[index] > 0:
            sums[_CELLS] += 1
            sums[_POWER] += cells[index, POWER]
            sums[_MEAN] += cells[index, MEAN]
            sums[_MEAN_SQUARE] += np.float64(cells[index, MEAN]) ** 2
            sums[_PEAK] = max(sums[_PEAK], cells[index, PEAK])
    for index in range(len(cells)):
        # Any waveform has a sample or two at its peak. A clipped one stays there.
        if shared[index] > 0 and cells[index, PEAK] > sums[_PEAK] * (1 - CEILING_TOLERANCE):
            sums[_FLAT] += cells[index, FLAT] if cells[index, FLAT] > 2 else 0


@kernel
def _gain(
    speech: FloatArray, ticks: int, count: int, cells: Float32Array, shared: IntArray
) -> float:
    """The output's power over the lead's, in this tick's speech and `count` earlier ticks'."""
    source = output = 0.0
    for back in range(1, count + 1):
        source += speech[0, (ticks - back) % SPEECH_TICKS, _POWER]
        output += speech[1, (ticks - back) % SPEECH_TICKS, _POWER]
    for index in range(len(shared)):
        if shared[index] > 0:
            source += cells[0, index, POWER]
            output += cells[1, index, POWER]
    return max(output / source, LEAST_GAIN) if source else np.nan


@kernel
def _count_dropouts(
    cells: Float32Array, shared: IntArray, speech: FloatArray, state: IntArray
) -> int:
    """Count the speech in runs of dead output.

    A gate may close on soft speech beside a pause, so a run counts only if it takes strong speech,
    or is a hole with live speech on both sides.
    """
    gain = min(_gain(speech, state[_TICKS], SPEECH_TICKS, cells, shared), 1.0)
    count = 0
    for index in range(len(shared)):
        lead, power = cells[0, index], cells[1, index, POWER] / gain
        if shared[index] > 0 and power <= DEAD * lead[LEVEL]:
            state[_RUN_SPEECH] += 1
            state[_RUN_PROOF] += lead[VOICE] == STRONG and power <= DROPOUT_DEPTH * lead[POWER]
            state[_RUN_HOLE] += state[_RUN_HOLE] > 0 and power <= HOLE_DEPTH * lead[POWER]
            if state[_RUN_PROOF] >= DROPOUT_PROOF:
                count += state[_RUN_SPEECH]
                state[_RUN_SPEECH] = 0
            continue
        if shared[index] > 0 and state[_RUN_HOLE] > DROPOUT_PROOF:
            count += state[_RUN_SPEECH]
        state[_RUN_SPEECH] = state[_RUN_PROOF] = 0
        state[_RUN_HOLE] = shared[index] > 0
    return count


@kernel(nogil=False)
def _summarise(speech: FloatArray, floors: FloatArray) -> tuple[float, float, float, float, float]:
    sums = np.zeros(speech.shape[1])
    ceiling = 0.0
    for slot in range(len(speech)):
        ceiling = max(ceiling, speech[slot, _PEAK])
    for slot in range(len(speech)):
        for column in range(len(sums)):
            if column != _FLAT or speech[slot, _PEAK] > ceiling * (1 - CEILING_TOLERANCE):
                sums[column] += speech[slot, column]
    count = max(sums[_CELLS], 1.0)
    power = (sums[_POWER] + sums[_MEAN_SQUARE]) / count - (sums[_MEAN] / count) ** 2
    return sums[_CELLS], max(power, 0.0), _median(floors), sums[_FLAT], sums[_DROPOUTS]


@kernel(nogil=False)
def _crest_ratio(output: FloatArray, source: FloatArray) -> float:
    total = weights = 0.0
    for slot in range(len(source)):
        ours, theirs = output[slot], source[slot]
        if ours[_POWER] > 0 and theirs[_POWER] > 0:
            weight = theirs[_PEAK] ** 4
            total += weight * (ours[_PEAK] / theirs[_PEAK]) ** 2 * theirs[_POWER] / ours[_POWER]
            weights += weight
    return math.sqrt(total / weights) if weights else 1.0


@kernel(nogil=False)
def _median(values: FloatArray) -> float:
    """The lower median of the values that are not NaN."""
    median = np.nan
    for value in values:
        at_most = known = 0
        for other in values:
            known += not np.isnan(other)
            at_most += other <= value
        if at_most and 2 * at_most >= known and not median <= value:
            median = value
    return median
