"""How abruptly each side moves in each millisecond, and the impulses that only the output has."""

import numpy as np

from sqmon.dsp.arrays import Float32Array, FloatArray
from sqmon.dsp.cells import CELLS_PER_SECOND, POWER, PRESENT, VOICE
from sqmon.dsp.jit import in_place_kernel, inner_kernel
from sqmon.dsp.lanes.vector import LANES, load, splat, total
from sqmon.stream.align.pairing import TICK, Tick

PER_CELL = 1000 // CELLS_PER_SECOND
# In milliseconds. A voice's pulses have neighbours, and a vocoder moves the source's.
WIDTH, PITCH, MOVED = 3, 13, 24
OVER_NEIGHBOURS, OVER_SOURCE = 4.0, 10.0
AUDIBLE = 1.5  # times the speech's power: an impulse half as high as the speech's RMS
LEVEL_MEMORY = 0.998  # for each cell of speech

_ORDER = 6
_KEPT = 2 * MOVED
_SOURCE, _OUTPUT, _CELLS = range(3)


class ImpulseMeter:
    """`edges` has the energy of the sixth difference of the source and the output in the last tick.

    So high an order leaves little of speech, and all of a break in the waveform.
    """

    def __init__(self) -> None:
        self.count = 0  # of impulses in the last tick
        self.edges = np.zeros((2, 0), np.float32)
        self._bends = np.full((2, _KEPT + TICK * PER_CELL), np.inf, np.float32)  # second difference
        self._speech = np.zeros(3)

    def observe(self, tick: Tick) -> None:
        self.edges = np.empty((2, tick.count * PER_CELL), np.float32)
        self.count = _observe(tick.audio, tick.cells, self._bends, self.edges, self._speech)


@in_place_kernel
def _observe(
    audio: Float32Array,
    cells: Float32Array,
    bends: Float32Array,
    edges: Float32Array,
    speech: FloatArray,
) -> int:
    source, count = 2 if len(audio) > 2 else 0, edges.shape[1]
    _measure(audio[source], bends[_SOURCE, _KEPT:], edges[_SOURCE])
    _measure(audio[1], bends[_OUTPUT, _KEPT:], edges[_OUTPUT])
    for cell in range(cells.shape[1]):
        if not (cells[source, cell, PRESENT] and cells[1, cell, PRESENT]):
            for at in range(cell * PER_CELL, (cell + 1) * PER_CELL):
                bends[_SOURCE, _KEPT + at] = np.inf
                edges[_SOURCE, at] = edges[_OUTPUT, at] = 0
        elif cells[0, cell, VOICE]:
            speech[_SOURCE] = LEVEL_MEMORY * speech[_SOURCE] + cells[source, cell, POWER]
            speech[_OUTPUT] = LEVEL_MEMORY * speech[_OUTPUT] + cells[1, cell, POWER]
            speech[_CELLS] = LEVEL_MEMORY * speech[_CELLS] + 1
    audible = AUDIBLE * speech[_OUTPUT] / speech[_CELLS]  # NaN until someone has spoken
    over_source = OVER_SOURCE * speech[_OUTPUT] / speech[_SOURCE]
    impulses = 0
    for at in range(MOVED, MOVED + count):
        if bends[_OUTPUT, at] > max(audible, over_source * bends[_SOURCE, at]):
            impulses += _stands_alone(bends, at, over_source)
    for side in range(2):
        for at in range(_KEPT):
            bends[side, at] = bends[side, at + count]
    return impulses


@inner_kernel
def _measure(samples: Float32Array, bends: Float32Array, edges: Float32Array) -> None:
    size = len(samples) // len(edges)
    for at in range(len(edges)):
        bend = edge = splat(0)
        for start in range(at * size, (at + 1) * size, LANES):
            n = max(start - _ORDER, 0)  # the tick's first samples have no past
            middle, near = load(samples, n + 3), load(samples, n + 2) + load(samples, n + 4)
            second = near - 2 * middle
            far = load(samples, n + 1) + load(samples, n + 5)
            sixth = load(samples, n) + load(samples, n + 6)
            sixth += 15 * near - 6 * far - 20 * middle
            bend, edge = bend + second * second, edge + sixth * sixth
        bends[at], edges[at] = total(bend), total(edge)


@inner_kernel
def _stands_alone(bends: Float32Array, at: int, over_source: float) -> bool:
    height = bends[_OUTPUT, at]
    for near in range(at - MOVED, at + MOVED + 1):
        if height < over_source * bends[_SOURCE, near]:
            return False
        if WIDTH < abs(near - at) <= PITCH:
            if height < OVER_NEIGHBOURS * bends[_OUTPUT, near]:
                return False
        elif abs(near - at) <= WIDTH and bends[_OUTPUT, near] > height:
            return False
    return True
