"""Signal-to-noise ratios of a whole excerpt: plain and scale-invariant."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sqmon.dsp.jit import REORDER, kernel
from sqmon.errors import TooShortError
from sqmon.measures.checks import LARGEST_SAMPLE, Signal, as_signal, check_pair, check_rate

LEAST_SECONDS = 0.03
# Past this SI-SDR, the rounding of one pass's sums would begin to show.
_ONE_PASS_DB = 40


@dataclass(slots=True)
class Energies:
    """The sums of x², xy, (y - x)² and y², for reference x and output y. Sections add up."""

    speech: float = 0.0
    product: float = 0.0
    noise: float = 0.0
    output: float = 0.0

    @classmethod
    def of(cls, reference: Signal, processed: Signal) -> "Energies":
        return cls(*_energies(*_alike(reference, processed), 1.0))

    def __add__(self, other: "Energies") -> "Energies":
        return Energies(
            self.speech + other.speech,
            self.product + other.product,
            self.noise + other.noise,
            self.output + other.output,
        )

    @property
    def gain(self) -> float:
        """At which the reference fits the output best."""
        return self.product / self.speech if self.speech else 0.0

    @property
    def snr(self) -> float:
        return ratio_db(self.speech, self.noise)

    @property
    def si_sdr(self) -> float:
        return ratio_db(self.gain * self.product, self.output - self.gain * self.product)


class EnergyTrack:
    """SI-SDR of the overlapping windows of a stream. What a window adds is summed once."""

    def __init__(self) -> None:
        self._pieces: list[tuple[int, Energies]] = []  # in a row, by where each starts
        self._stop = 0

    def si_sdr(self, reference: Signal, processed: Signal, rate: int, start: int) -> float:
        """The audio at a position must never change."""
        stop, before = start + len(reference), self._stop
        self._pieces = [piece for piece in self._pieces if piece[0] >= start and before <= stop]
        self._stop = stop
        if not start < before <= stop:
            self._pieces.clear()
            return si_sdr(reference, processed, rate)
        new = slice(before - start, None)
        self._pieces.append((before, Energies.of(reference[new], processed[new])))
        head = slice(self._pieces[0][0] - start)
        sums = sum(
            (sums for _, sums in self._pieces), Energies.of(reference[head], processed[head])
        )
        return (
            ratio if (ratio := sums.si_sdr) < _ONE_PASS_DB else si_sdr(reference, processed, rate)
        )


def snr(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> float:
    """Return the signal-to-noise ratio in dB, unbounded; higher is better.

    The signals are mono and aligned. Waveforms are compared, so a change of gain or polarity counts
    as noise. Identical signals give infinity, and a silent output 0.

    Reference: Quackenbush, Barnwell and Clements, Objective Measures of Speech Quality, 1988.
    """
    return _checked("SNR", reference, processed, sample_rate)[0].snr


def si_sdr(reference: ArrayLike, processed: ArrayLike, sample_rate: int) -> float:
    """Return the scale-invariant signal-to-distortion ratio in dB, unbounded; higher is better.

    It is the SNR against the reference at its best-fitting gain; means are not removed. Identical
    signals give infinity, and a silent output minus infinity.

    Reference: Le Roux, Wisdom, Erdogan and Hershey, SDR: half-baked or well done?, ICASSP 2019.
    """
    sums, *signals = _checked("SI-SDR", reference, processed, sample_rate)
    if (ratio := sums.si_sdr) < _ONE_PASS_DB:
        return ratio
    return ratio_db(sums.gain * sums.product, _energies(*_alike(*signals), sums.gain)[2])


def ratio_db(wanted: float, unwanted: float) -> float:
    """Return a ratio of energies in dB. With nothing wanted it is minus infinity, never 0/0."""
    if wanted <= 0:
        return -math.inf
    return 10 * (math.log10(wanted) - math.log10(unwanted)) if unwanted > 0 else math.inf


def _checked(
    title: str, reference: ArrayLike, processed: ArrayLike, sample_rate: int
) -> tuple[Energies, Signal, Signal]:
    """The sums show whether any sample can be bad, so most audio is read only once."""
    rate = check_rate(sample_rate)
    clean, output = as_signal(reference, "reference"), as_signal(processed, "processed")
    sums = Energies.of(clean, output) if len(clean) == len(output) else None
    if not (sums and sums.speech > 0 and sums.speech + sums.output <= LARGEST_SAMPLE**2):
        clean, output, _ = check_pair(clean, output, rate)
    if len(clean) < (least := math.ceil(LEAST_SECONDS * rate)):
        raise TooShortError(
            f"the audio has {len(clean)} samples, but {title} needs at least {least} "
            f"({LEAST_SECONDS * 1000:g} ms)."
        )
    return sums or Energies.of(clean, output), clean, output


def _alike(clean: Signal, output: Signal) -> tuple[Signal, Signal]:
    common: np.dtype[Any] = np.result_type(clean, output)
    return clean.astype(common, copy=False), output.astype(common, copy=False)


@kernel(fastmath=REORDER)
def _energies(
    reference: Signal, processed: Signal, gain: float
) -> tuple[float, float, float, float]:
    """Return the sums of x², xy, (y - gain x)² and y², in float64."""
    speech = product = noise = output = 0.0
    for n in range(len(reference)):
        x, y = np.float64(reference[n]), np.float64(processed[n])
        speech += x * x
        product += x * y
        noise += (y - gain * x) ** 2
        output += y * y
    return speech, product, noise, output
