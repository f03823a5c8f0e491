"""Tells when the output is dead while the reference speaks."""

from typing import NamedTuple

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import LEVEL, POWER, PRESENT, STRONG, VOICE, cells_in
from sqmon.dsp.jit import brief_kernel

DEAD = 1e-4  # 40 dB below the reference's speech
# A soft syllable through a quiet path is that low too, so it must also be far below its own source.
DEAD_AGAINST_SOURCE = 10**-3.3
MUTED_AFTER = cells_in(0.9)


class Output(NamedTuple):
    """The output during one span. Counts are of cells, and powers are means during speech."""

    present: int  # of the output, speech or not
    speech: int  # of the reference
    shared: int  # speech for which the output was not lost
    strong: int
    source_power: float
    power: float
    level: float

    @property
    def quiet(self) -> bool:
        return self.shared > 0 and self.power <= DEAD * self.level

    @property
    def dead(self) -> bool:
        return self.quiet and self.power <= DEAD_AGAINST_SOURCE * self.source_power


def weigh_output(cells: Float32Array, output_cells: Float32Array) -> Output:
    return Output(*_weigh(cells, output_cells))


@brief_kernel
def _weigh(
    cells: Float32Array, output_cells: Float32Array
) -> tuple[int, int, int, int, float, float, float]:
    present = speech = shared = strong = 0
    source_power = power = 0.0
    for index in range(len(cells)):
        present += output_cells[index, PRESENT] > 0
        if cells[index, VOICE]:
            speech += 1
            if output_cells[index, PRESENT]:
                shared += 1
                strong += cells[index, VOICE] == STRONG
                source_power += cells[index, POWER]
                power += output_cells[index, POWER]
    count = max(shared, 1)
    return present, speech, shared, strong, source_power / count, power / count, cells[-1, LEVEL]


class MuteDetector:
    def __init__(self) -> None:
        self.muted = False
        self._dead_cells = 0

    def observe(self, output: Output, patience: int) -> None:
        """`patience` is how many dead cells of speech an unknown delay could explain."""
        if output.dead or (output.quiet and self._dead_cells):
            self._dead_cells += output.shared
            self.muted |= self._dead_cells >= max(MUTED_AFTER, patience)
        elif output.shared and not output.quiet:
            self._dead_cells, self.muted = 0, False
