"""Tells when the output is dead while its source has speech, or music that must come through."""

import math
from dataclasses import dataclass

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import INVALID, LEVEL, POWER, PRESENT, SOUND, STRONG, VOICE, cells_in
from sqmon.dsp.jit import in_place_kernel

DEAD = 1e-4  # 40 dB below the reference's speech
FAINT = 1e-3  # an output this far down is dead too if it is only a steady hiss
STEADY_SPREAD = 0.5  # the standard deviation of cells' powers, over their mean
MUTED_AFTER = cells_in(0.9)
# For each span of mere noise. A speech detector errs now and then, and that must not add up.
FORGIVEN = cells_in(0.015)
OVER_SOURCE = 4  # times the lead's own power in its pause
SOUNDING, LEAST_SOUNDING = 0.02, cells_in(0.1)  # of the power of speech, and for how long


@dataclass(slots=True)
class Output:
    """The output during one span. Counts are of cells."""

    present: int  # of the output, speech or not
    speech: int  # of the source
    sound: int  # that must come through
    shared: int  # sound for which the output was not lost
    voiced: int  # speech among that
    strong: int
    quiet: bool  # true of a dead output, but also of a soft syllable through a quiet path
    dead: bool
    audible: bool  # at any time, speech or not
    sounding: bool  # it has sound of its own where the source pauses
    noisy_source: bool  # it is audible, speech or not
    invalid: bool  # it held NaN or infinity


def weigh_output(cells: Float32Array, output_cells: Float32Array) -> Output:
    return Output(*_weigh(cells, output_cells))


@in_place_kernel
def _weigh(
    cells: Float32Array, output_cells: Float32Array
) -> tuple[int, int, int, int, int, int, bool, bool, bool, bool, bool, bool]:
    present = speech = sound = shared = voiced = strong = 0
    source = source_squares = output = squares = overall = overall_source = 0.0
    invalid = False
    for index in range(len(cells)):
        present += output_cells[index, PRESENT] > 0
        invalid |= output_cells[index, INVALID] > 0
        overall += output_cells[index, POWER]
        overall_source += cells[index, POWER]
        speech += cells[index, VOICE] > 0
        if cells[index, SOUND]:
            sound += 1
            if output_cells[index, PRESENT]:
                shared += 1
                voiced += cells[index, VOICE] > 0
                strong += cells[index, VOICE] == STRONG
                source += cells[index, POWER]
                source_squares += np.float64(cells[index, POWER]) ** 2
                output += output_cells[index, POWER]
                squares += np.float64(output_cells[index, POWER]) ** 2
    count, level = max(shared, 1), float(cells[-1, LEVEL])
    source_spread = math.sqrt(max(count * source_squares / (source**2 + 1e-60) - 1, 0.0))
    spread = math.sqrt(max(count * squares / (output**2 + 1e-60) - 1, 0.0))
    steady, loudest = spread < STEADY_SPREAD, max(level, source / count)
    quiet = shared > 0 and output / count <= (FAINT if steady else DEAD) * loudest
    hiss = steady and source_spread > 2 * spread
    dead = quiet and output <= (10 * FAINT if hiss else DEAD) * source
    audible = overall / len(cells) > FAINT * loudest > 0
    least = SOUNDING * level * max(len(cells) - shared, LEAST_SOUNDING)
    sounding = least > 0 and overall - output > max(least, OVER_SOURCE * (overall_source - source))
    noisy = overall_source / len(cells) > FAINT * level
    return (
        present,
        speech,
        sound,
        shared,
        voiced,
        strong,
        quiet,
        dead,
        audible,
        sounding,
        noisy,
        invalid,
    )


class MuteDetector:
    def __init__(self) -> None:
        self.muted = False
        self._dead_cells = 0

    @property
    def suspects(self) -> bool:
        return self._dead_cells > 0 and not self.muted

    def observe(self, output: Output, unseen: int) -> None:
        """`unseen` is how many dead cells of speech an unknown delay could explain."""
        if output.audible:
            # Sound at any time may be the speech, at a delay that is not known yet.
            self._dead_cells, self.muted = 0, False
        elif output.dead or (output.quiet and self._dead_cells):
            self._dead_cells += output.shared
            self.muted |= self._dead_cells >= max(MUTED_AFTER, unseen)
        elif output.shared and not output.quiet:
            self._dead_cells, self.muted = 0, False
        elif not output.speech + output.sound and output.noisy_source:
            self._dead_cells = max(self._dead_cells - FORGIVEN, 0)
