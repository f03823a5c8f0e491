"""Speech gates that listen for a voice, where level alone would take other sounds for speech."""

import numpy as np

from sqmon.dsp.activity import LEVEL_CELLS, SpeechGate, cell_size
from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.cells import (
    CELLS_PER_SECOND,
    LEVEL,
    POWER,
    PRESENT,
    SOUND,
    SPEAKING,
    STRONG,
    TALK,
    VOICE,
    WIDE,
    cells_in,
)
from sqmon.dsp.jit import in_place_kernel, inner_kernel
from sqmon.dsp.voice.features import FRAMES_PER_SECOND
from sqmon.dsp.voice.network import AUDIBLE, DOMINANT, MUSIC, TALKING, VoiceDetector

SURE, LIKELY, PERHAPS, UNLIKELY = 0.8, 0.5, 0.3, 0.1  # probabilities
FAINT = 10**-5.5  # a power under which only a voice is speech, and no music is missed
VOICE_LINGERS = cells_in(0.3)

_IN_MUSIC, _VOICE_LEFT = range(2)
_SPOKEN, _LEVEL = range(2)


class CleanGate(SpeechGate):
    """For a reference: what stands out is speech, unless it is music, or faint and no voice.

    Music is a pause whose SOUND must still come through. With `strict`, for an output that is
    judged alone, nothing is speech while nobody talks.
    """

    def __init__(self, *, strict: bool = False) -> None:
        super().__init__()
        self._voice = VoiceDetector()
        self._hearing = np.zeros(2)
        self._least_voiceless = np.inf if strict else FAINT

    def _least_powers(self, cells: Float32Array, samples: Float32Array) -> FloatArray:
        heard = self._voice.hear(samples, cell_size(cells, samples) * CELLS_PER_SECOND)
        least = np.zeros(len(cells))
        _rule_out(cells, heard, self._least_voiceless, self._hearing, least)
        return least


class NoisyGate(SpeechGate):
    """For an enhancer's input: only a voice is speech, and only a sure one must come through."""

    def __init__(self) -> None:
        self._voice = VoiceDetector()
        self._state = np.zeros(2)

    def mark(self, cells: Float32Array, samples: Float32Array) -> int:
        heard = self._voice.hear(samples, cell_size(cells, samples) * CELLS_PER_SECOND)
        return _mark_voice(cells, heard, self._state)


@inner_kernel
def _frame_of(index: int, cells: Float32Array, heard: Float32Array) -> int:
    """The last frame ends with the last cell."""
    back = (len(cells) - 1 - index) * FRAMES_PER_SECOND // CELLS_PER_SECOND
    return max(len(heard) - 1 - back, 0)


@in_place_kernel
def _rule_out(
    cells: Float32Array,
    heard: Float32Array,
    least_voiceless: float,
    state: FloatArray,
    least: FloatArray,
) -> None:
    """Raise `least` to the power that speech must have in each cell."""
    for index in range(len(cells)):
        cell, frame = cells[index], heard[_frame_of(index, cells, heard)]
        cell[TALK] = frame[TALKING]
        if frame[MUSIC] > SURE:
            state[_IN_MUSIC] = 1
        elif frame[TALKING] > SURE or (frame[MUSIC] < UNLIKELY and frame[TALKING] > LIKELY):
            state[_IN_MUSIC] = 0
        voiced = frame[TALKING] > LIKELY
        state[_VOICE_LEFT] = VOICE_LINGERS if voiced else max(state[_VOICE_LEFT] - 1, 0)
        if state[_IN_MUSIC]:
            least[index] = np.inf
            cell[SOUND] = cell[PRESENT] > 0 and frame[MUSIC] > LIKELY and cell[WIDE] > FAINT
        elif frame[TALKING] < PERHAPS < frame[MUSIC]:
            least[index] = np.inf
        elif not state[_VOICE_LEFT]:
            least[index] = least_voiceless


@in_place_kernel
def _mark_voice(cells: Float32Array, heard: Float32Array, state: FloatArray) -> int:
    count = 0
    for index in range(len(cells)):
        cell, frame = cells[index], heard[_frame_of(index, cells, heard)]
        cell[TALK] = frame[TALKING]
        if cell[PRESENT] and frame[TALKING] > LIKELY:
            count += 1
            cell[VOICE] = SPEAKING
            if frame[AUDIBLE] > SURE:
                cell[SOUND] = 1
                cell[VOICE] = STRONG if frame[DOMINANT] > LIKELY else SPEAKING
                state[_SPOKEN] = min(state[_SPOKEN] + 1, LEVEL_CELLS)
                state[_LEVEL] += (cell[POWER] - state[_LEVEL]) / state[_SPOKEN]
        cell[LEVEL] = state[_LEVEL]
    return count
