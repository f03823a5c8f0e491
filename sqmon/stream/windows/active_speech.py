"""The aligned audio that windows slide over, with losses cut out and long pauses shortened.

A bare splice costs more PESQ than the loss that it removes, so every cut is faded on both sides,
and what remains of a long pause is silenced on both sides: comfort noise is no damage.
"""

import math

import numpy as np

from sqmon.dsp.arrays import BoolArray, Float32Array, FloatArray, IntArray
from sqmon.dsp.cells import CELLS_PER_SECOND, COLUMNS, PRESENT, VOICE, cells_in
from sqmon.dsp.jit import in_place_kernel, inner_kernel

LONG_PAUSE = cells_in(0.3)  # longer pauses become this long
FADE = cells_in(0.01)
LEAD_IN = cells_in(0.02)  # kept before speech, since the gate opens a little late
_SLACK = cells_in(
    1.25
)  # for an open pause and what is added. With less, the talk slides more often.

_END, _PAUSE, _SPOKEN, _FADING_IN, _FROZEN = range(5)


class ActiveSpeech:
    """Positions count samples of talk from its start.

    Up to `settled` it is final; a pause that is still open may yet be silenced. The last `keep`
    samples before that stay readable.
    """

    def __init__(self, rate: int, keep: int, *, skip_pauses: bool, sides: int = 2) -> None:
        self._cell = rate // CELLS_PER_SECOND
        self._keep = -(-keep // self._cell)
        self._skip_pauses = skip_pauses
        capacity = self._keep + _SLACK
        self._audio = np.zeros((sides, capacity * self._cell), np.float32)
        self._speaking = np.zeros(capacity, np.bool_)
        self._seconds = np.zeros(capacity)
        self._state = np.zeros(5, np.int64)
        self._origin = 0  # the cell that is first in the arrays
        self._filled = 0  # cells in the arrays
        self.end = self.settled = 0
        self._input_from: int | None = None

    @property
    def spoken_seconds(self) -> float:
        """Speech so far, with the short pauses inside it."""
        return int(self._state[_SPOKEN]) / CELLS_PER_SECOND

    def add(self, audio: Float32Array, cells: Float32Array, seconds: float, length: int) -> None:
        """Append a quarter of a second or so, which starts at `seconds` of the stream."""
        if self._filled + cells.shape[1] > len(self._speaking):
            self._slide()
        if len(audio) < 3:
            self._input_from = None
        elif self._input_from is None:
            self._input_from = self.end
            if len(self._audio) < 3:
                self._audio = np.concatenate([self._audio, np.zeros_like(self._audio[:1])])
        self._filled, unsettled, kept_last = _splice(
            audio,
            cells,
            seconds,
            self._skip_pauses,
            self._audio,
            self._speaking,
            self._seconds,
            self._state,
        )
        padding = cells.shape[1] * self._cell - length if kept_last else 0
        self.end = (self._origin + self._filled) * self._cell - padding
        self.settled = self.end - unsettled * self._cell

    def cut(self) -> None:
        """Mark a gap, as a lost cell would."""
        if self._state[_FADING_IN] < FADE:
            rows = 2 if self._input_from is None else 3
            nothing = np.zeros((rows, self._cell), np.float32)
            self.add(nothing, np.zeros((rows, 1, COLUMNS), np.float32), 0.0, self._cell)

    def freeze(self, position: int) -> None:
        """Promise that nothing before `position` changes: it has been scored."""
        self._state[_FROZEN] = -(-position // self._cell) - self._origin

    def read(self, start: int, stop: int) -> list[Float32Array]:
        """Return views of the lead, the output and as much of the input as there is."""
        origin = self._origin * self._cell
        rows = [self._audio[row, start - origin : stop - origin] for row in range(2)]
        if self._input_from is not None and self._input_from < stop:
            rows.append(self._audio[2, max(start, self._input_from) - origin : stop - origin])
        return rows

    def speaking(self, start: int, stop: int) -> BoolArray:
        first, last = start // self._cell, -(-stop // self._cell)
        return self._speaking[first - self._origin : last - self._origin]

    def stream_seconds(self, position: int) -> float:
        """Return where in the stream the talk up to `position` ends."""
        if not position:
            return 0.0
        cell, rest = divmod(position - 1, self._cell)
        within = (rest + 1) / (self._cell * CELLS_PER_SECOND)
        return round(float(self._seconds[cell - self._origin]) + within, 6)

    def _slide(self) -> None:
        end = self._filled
        gone = self.settled // self._cell - self._origin - self._keep
        for row in self._audio:
            row[: (end - gone) * self._cell] = row[gone * self._cell : end * self._cell]
        for column in (self._speaking, self._seconds):
            column[: end - gone] = column[gone:end]
        self._origin += gone
        self._state[_END] -= gone
        self._state[_FROZEN] -= gone


@in_place_kernel
def _splice(
    new: Float32Array,
    cells: Float32Array,
    new_seconds: float,
    skip_pauses: bool,
    audio: Float32Array,
    speaking: BoolArray,
    seconds: FloatArray,
    state: IntArray,
) -> tuple[int, int, bool]:
    """Append the cells that no role has lost.

    Return how many there are now, how many may yet change, and if the last new one was kept.
    """
    size = new.shape[1] // cells.shape[1]
    end, pause, fading_in = state[_END], state[_PAUSE], state[_FADING_IN]
    present = False
    for index in range(cells.shape[1]):
        present = True
        for row in range(len(new)):
            present &= cells[row, index, PRESENT] > 0
        if not present:
            if fading_in < FADE and end - FADE >= max(state[_FROZEN], 0):
                _fade(audio, (end - FADE) * size, FADE * size, 1.0, 0.0)
            fading_in = FADE
            continue
        speaks = cells[0, index, VOICE] > 0
        shortened = skip_pauses and pause >= LONG_PAUSE
        if shortened and not speaks:
            end -= 1
            for row in range(len(audio)):  # the lead-in rolls on; the pause grows no longer
                tail = audio[row, (end + 1 - LEAD_IN) * size : (end + 1) * size]
                for n in range(len(tail) - size):
                    tail[n] = tail[n + size]
        elif shortened:
            _fade(audio, (end - LEAD_IN) * size, FADE * size, 0.0, 1.0)
        for row in range(len(new)):
            source, target = new[row, index * size :], audio[row, end * size :]
            for n in range(size):
                target[n] = source[n]
        if fading_in:
            _fade(audio, end * size, size, 1 - fading_in / FADE, 1 - (fading_in - 1) / FADE)
            fading_in -= 1
        speaking[end], seconds[end] = speaks, new_seconds + index / CELLS_PER_SECOND
        end += 1
        if speaks:
            state[_SPOKEN] += 1 + (pause if pause < LONG_PAUSE and state[_SPOKEN] else 0)
            pause = 0
        elif pause < LONG_PAUSE:
            pause += 1
            if skip_pauses and pause == LONG_PAUSE:
                start = (end - LONG_PAUSE) * size
                _fade(audio, start, FADE * size, 1.0, 0.0)
                for row in range(len(audio)):
                    silence = audio[row, start + FADE * size : (end - LEAD_IN) * size]
                    for n in range(len(silence)):
                        silence[n] = 0
    state[_END], state[_PAUSE], state[_FADING_IN] = end, pause, fading_in
    return end, (pause if pause < LONG_PAUSE else LEAD_IN) * skip_pauses, present


@inner_kernel
def _fade(audio: Float32Array, start: int, length: int, first: float, last: float) -> None:
    """Scale every row by a raised cosine, from one point of its rise to another."""
    for n in range(length):
        point = first + (last - first) * (n + 0.5) / length
        gain = 0.5 - 0.5 * math.cos(math.pi * point)
        for row in range(len(audio)):
            audio[row, start + n] *= gain
