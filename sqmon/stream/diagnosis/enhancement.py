"""What an enhancer does to the speech of its input, and to the noise between the words.

Noise is a mean over pauses, not their floor, since keys and music are quiet half of the time.
"""

import math
from typing import NamedTuple

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.cells import LEVEL, MEAN, POWER, PRESENT, SOUND, STRONG, TALK, VOICE, cells_in
from sqmon.dsp.jit import brief_kernel, inner_kernel

NOBODY_TALKS = 0.1  # a probability
# The edges of a pause may hold soft speech, so they count only where there is nothing better.
EDGE, GUARD, EDGE_WEIGHT = cells_in(0.2), cells_in(0.05), 0.01
# Time constants: of the stream, and then of speech.
NOISE_CELLS, PAUSE_CELLS, RECENT_CELLS = cells_in(10), cells_in(2), cells_in(0.7)
GAIN_CELLS, LOSS_CELLS = cells_in(2), cells_in(6)
LEAST_PAUSE, LEAST_SPEECH, LEAST_FOR_A_LOSS = cells_in(0.15), cells_in(0.2), cells_in(2)
KEPT_PAUSE = cells_in(0.3)  # however long nobody pauses
# Powers against the level of the speech.
AUDIBLE, NOTICED, HEARD = 10**-2.0, 10**-2.7, 10**-4.5
# The output's power against its lead's, at the usual gain.
PASSED, LOST, LOST_IN_NOISE, CUT = 10**-1.0, 10**-3.0, 10**-3.3, 10**-5.0
LOST_IF_STRONG = 10**-2.0  # loud speech that stands above the noise
USUAL_FALL = 10 ** (-0.1 / cells_in(1))  # 1 dB a second, or steady loss would become the usual gain
CUT_WITHIN = 2  # cells; a denoiser's overlapping frames fade more slowly
LEAST_GAIN = 10**-3.5
ROUNDING = 10**-10.1  # the noise of 16 bits, which stands in for zeros

_WEIGHT, _NOISE_IN, _NOISE_OUT = range(3)
_PAUSE, _NOTICED, _HEARD, _CHANGE = range(3, 7)
_SPEECH, _SPEECH_IN, _SPEECH_OUT, _SPEECH_LEAD = range(7, 11)
_AUDIBLE, _LOST, _CUT, _LOST_LOG_POWER = range(11, 15)
_CELLS, _GAINS, _GAIN_SQUARES = range(15, 18)
_SINCE_TALK, _SINCE_PASSED, _IN_CUT, _OFFSET_IN, _OFFSET_OUT, _USUAL = range(18, 24)


class Enhancement(NamedTuple):
    """Speech and noise are powers. A figure is NaN until it is known."""

    speech_in: float = math.nan  # without the noise under it
    speech_out: float = math.nan
    noise_in: float = math.nan
    noise_out: float = math.nan
    pause_gain_db: float = math.nan  # a mean of decibels, which no single loud sound moves
    recent_gain_db: float = math.nan  # the same, in talk too
    recent_spread_db: float = math.nan  # its standard deviation
    noisy_share: float = math.nan  # of the time in pauses
    lost_share: float = math.nan  # of the audible speech
    cut_cells: float = 0.0  # of recent speech, lost from one moment to the next


class EnhancementMeter:
    def __init__(self) -> None:
        self._sums = np.zeros(_USUAL + 1)
        self._pause = np.zeros((EDGE, 2))  # the latest powers, of which the next word decides

    def observe(self, cells: Float32Array, dead: bool) -> tuple[int, int]:
        """Take rows of an input and the output, or of a reference, the output and the input.

        Return how many cells of speech were lost, and how many of those were cut.
        """
        return _observe(cells, dead, self._sums, self._pause)

    def read(self) -> Enhancement:
        sums = self._sums.tolist()

        def mean(column: int, count: int, least: float) -> float:
            return float(sums[column] / sums[count]) if sums[count] >= least else math.nan

        def speech(mixture: int, noise: float) -> float:
            power = mean(mixture, _SPEECH, LEAST_SPEECH)
            return power if math.isnan(noise) else max(power - noise, power / 2)

        noise_in = mean(_NOISE_IN, _WEIGHT, LEAST_PAUSE * EDGE_WEIGHT)
        noise_out = mean(_NOISE_OUT, _WEIGHT, LEAST_PAUSE * EDGE_WEIGHT)
        recent = mean(_GAINS, _CELLS, 1)
        return Enhancement(
            speech_in=speech(_SPEECH_IN, noise_in),
            speech_out=speech(_SPEECH_OUT, noise_out),
            noise_in=noise_in,
            noise_out=noise_out,
            pause_gain_db=mean(_CHANGE, _HEARD, 1),
            recent_gain_db=recent,
            recent_spread_db=abs(mean(_GAIN_SQUARES, _CELLS, 1) - recent**2) ** 0.5,
            noisy_share=mean(_NOTICED, _PAUSE, LEAST_PAUSE),
            lost_share=mean(_LOST, _AUDIBLE, LEAST_FOR_A_LOSS),
            cut_cells=sums[_CUT],
        )


@brief_kernel
def _observe(
    cells: Float32Array, dead: bool, sums: FloatArray, pause: FloatArray
) -> tuple[int, int]:
    is_clean = len(cells) > 2
    lost = cut = 0
    for index in range(cells.shape[1]):
        lead, output, source = cells[0, index], cells[1, index], cells[2 * is_clean, index]
        if not (lead[PRESENT] and output[PRESENT] and source[PRESENT]):
            continue
        if sums[_WEIGHT] > KEPT_PAUSE * EDGE_WEIGHT:
            _fade(sums[_WEIGHT:_PAUSE], NOISE_CELLS)
        if sums[_PAUSE] > KEPT_PAUSE:
            _fade(sums[_PAUSE:_SPEECH], PAUSE_CELLS)
        # With the rumble that a cell's own mean takes out, but without a DC offset.
        power_in = source[POWER] + (source[MEAN] - sums[_OFFSET_IN]) ** 2
        power_out = output[POWER] + (output[MEAN] - sums[_OFFSET_OUT]) ** 2
        if is_clean:
            talks = lead[SOUND] > 0 or lead[POWER] > NOTICED * lead[LEVEL] > 0
        else:
            talks = lead[TALK] > NOBODY_TALKS
        sums[_SINCE_TALK] = 0 if talks else sums[_SINCE_TALK] + 1
        if not talks:
            sums[_OFFSET_IN] += (source[MEAN] - sums[_OFFSET_IN]) / EDGE
            sums[_OFFSET_OUT] += (output[MEAN] - sums[_OFFSET_OUT]) / EDGE
            _add_pause(max(power_in, ROUNDING), max(power_out, ROUNDING), sums, pause)
        if lead[VOICE] == STRONG and lead[POWER] > lead[LEVEL] / 4:
            _fade(sums[_SPEECH:_AUDIBLE], GAIN_CELLS)
            sums[_SPEECH] += 1
            sums[_SPEECH_IN] += source[POWER]
            sums[_SPEECH_OUT] += output[POWER]
            sums[_SPEECH_LEAD] += lead[POWER]
        if source[POWER] > max(HEARD * _mixture(sums), ROUNDING):
            _add_gain(max(output[POWER], ROUNDING) / source[POWER], sums)
        sums[_SINCE_PASSED] += 1
        if lead[VOICE] and lead[SOUND] and lead[POWER] > AUDIBLE * lead[LEVEL]:
            depth = LOST if is_clean else LOST_IN_NOISE
            if lead[VOICE] == STRONG and lead[POWER] > lead[LEVEL] / 4:
                depth = LOST_IF_STRONG
            if _add_speech(0.0 if dead else output[POWER] / lead[POWER], depth, sums):
                lost += 1
                sums[_LOST_LOG_POWER] += math.log(lead[POWER])
            _excuse_if_faint(lead[LEVEL], sums)
            cut += sums[_IN_CUT] > 0
        elif not talks:
            sums[_IN_CUT] = 0
    return lost, cut


@inner_kernel
def _fade(sums: FloatArray, cells: int) -> None:
    for index in range(len(sums)):
        sums[index] = sums[index] * (1 - 1 / cells) if abs(sums[index]) > 1e-100 else 0.0


@inner_kernel
def _excuse_if_faint(level: float, sums: FloatArray) -> None:
    """A breath before the first word passes for speech, until the level of real speech is known."""
    if sums[_LOST] and math.exp(sums[_LOST_LOG_POWER] / sums[_LOST]) < AUDIBLE / 2 * level:
        sums[_AUDIBLE] -= sums[_LOST]
        sums[_LOST] = sums[_CUT] = sums[_LOST_LOG_POWER] = 0


@inner_kernel
def _mixture(sums: FloatArray) -> float:
    """The power of the input's speech, with its noise."""
    return float(sums[_SPEECH_IN] / max(sums[_SPEECH], 1.0))


@inner_kernel
def _add_gain(gain: float, sums: FloatArray) -> None:
    decibels = 10 * math.log10(gain)
    _fade(sums[_CELLS:_SINCE_TALK], RECENT_CELLS)
    sums[_CELLS] += 1
    sums[_GAINS] += decibels
    sums[_GAIN_SQUARES] += decibels**2


@inner_kernel
def _add_pause(power_in: float, power_out: float, sums: FloatArray, pause: FloatArray) -> None:
    """A cell is counted later, once it is known that no word follows it closely."""
    length = int(sums[_SINCE_TALK])
    if length > 2 * EDGE:
        _add_noise(pause[length % EDGE], 1.0, sums)
    pause[length % EDGE, 0], pause[length % EDGE, 1] = power_in, power_out
    if length > 2 * GUARD:
        powers = pause[(length - GUARD) % EDGE]
        _add_noise(powers, EDGE_WEIGHT, sums)
        speech = _mixture(sums)
        sums[_PAUSE] += 1
        sums[_NOTICED] += powers[0] > NOTICED * speech
        if powers[0] > HEARD * speech:
            sums[_HEARD] += 1
            sums[_CHANGE] += 10 * math.log10(powers[1] / powers[0])


@inner_kernel
def _add_noise(powers: FloatArray, weight: float, sums: FloatArray) -> None:
    sums[_WEIGHT] += weight
    sums[_NOISE_IN] += weight * powers[0]
    sums[_NOISE_OUT] += weight * powers[1]


@inner_kernel
def _add_speech(gain: float, depth: float, sums: FloatArray) -> bool:
    """Take the gain of a cell of audible speech, and return whether that is lost."""
    usual = max(sums[_SPEECH_OUT] / sums[_SPEECH_LEAD], LEAST_GAIN) if sums[_SPEECH_LEAD] else 1.0
    if sums[_SPEECH] >= LEAST_SPEECH:
        usual = sums[_USUAL] = max(usual, USUAL_FALL * sums[_USUAL])
    lost = gain <= usual * depth
    sudden = gain <= usual * CUT and sums[_SINCE_PASSED] <= CUT_WITHIN
    sums[_IN_CUT] = sudden or (lost and sums[_IN_CUT] > 0)
    if gain > usual * PASSED:
        sums[_SINCE_PASSED] = 0
    _fade(sums[_AUDIBLE:_CELLS], LOSS_CELLS)
    sums[_AUDIBLE] += 1
    sums[_LOST] += lost
    sums[_CUT] += sums[_IN_CUT]
    return bool(lost)
