"""What sqmon says of real denoisers, working and broken, and how well it hears speech.

Run with `python -m benchmarks.enhancers`. `enhancer_material.py` says what to install.
"""

import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks import enhancer_material as material
from benchmarks import enhancer_voice
from benchmarks.confusion import WITHIN_SECONDS, Outcome, listed, monitor
from benchmarks.confusion_cases import Case
from benchmarks.confusion_material import Pair
from benchmarks.enhancer_material import RATE, frame_powers
from sqmon.wire import Role

SNRS_DB = (0, 5, 10, 20)
TALKERS_EACH = 3
# A denoiser works where it does this well against the clean speech. Elsewhere no verdict is wrong.
LEAST_REDUCTION_DB, MOST_LOST = 3.0, 0.05
HIGHEST_REDUCTION_DB = 20.0  # readings above it are only said to be above it
GATED_SHARE = 0.2
FAULTS = {"bypassed": {"bypassed"}, "gated": {"dropouts"}, "silent": {"muted"}}


class Truth(NamedTuple):
    noise_reduction_db: float  # relative to the gain on speech
    lost_share: float


def _spoken(clean: np.ndarray) -> np.ndarray:
    """The frames within 20 dB of the active level."""
    powers = frame_powers(clean)
    return powers > powers[powers > powers.mean() / 100].mean() / 100


def truth(clean: np.ndarray, noisy: np.ndarray, output: np.ndarray) -> Truth:
    """The three are aligned. Speech is lost where the output is 20 dB under it."""
    speech, before, after = map(frame_powers, (clean, noisy, output))
    spoken = _spoken(clean)
    silent = np.convolve(speech > speech[spoken].mean() / 3000, np.ones(21), "same") == 0
    loud = speech > speech[spoken].mean()
    gain = after[loud].mean() / speech[loud].mean()
    reduction = gain * before[silent].mean() / max(after[silent].mean(), 1e-10)
    return Truth(10 * np.log10(reduction), np.mean(after[spoken] < speech[spoken] / 100))


def gated(clean: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Through a gate that is set so high that it cuts a fifth of the speech."""
    powers = frame_powers(output)
    is_open = powers > np.quantile(powers[_spoken(clean)], GATED_SHARE)
    return output * is_open.repeat(RATE // 100)


def watched(noisy: np.ndarray, output: np.ndarray) -> Outcome:
    return monitor(Case("", "", "", lambda: Pair(noisy, output, RATE), Role.INPUT))


def _is_named(outcome: Outcome, causes: set[str]) -> bool:
    return any(outcome.first.get(cause, np.inf) <= WITHIN_SECONDS for cause in causes)


def _error_db(outcome: Outcome, true_db: float) -> float:
    read = np.median(outcome.noise_reductions_db or [np.nan])
    return abs(min(read, HIGHEST_REDUCTION_DB) - min(true_db, HIGHEST_REDUCTION_DB))


def mixtures(kind: str, snr_db: int) -> Iterator[tuple[str, np.ndarray]]:
    """Talkers take turns, so that all of them meet every noise."""
    talkers = material.all_talkers()
    first = (material.NOISES.index(kind) * len(SNRS_DB) + SNRS_DB.index(snr_db)) * TALKERS_EACH
    for seed in range(first, first + TALKERS_EACH):
        talker = talkers[seed % len(talkers)]
        yield talker, material.mixture(talker, kind, snr_db, seed)


def _row(kind: str, snr_db: int) -> bool:
    """Print it, and return whether no denoiser that works raised an alarm."""
    working, alarms, errors, named = 0, Counter[str](), [], Counter[str]()
    for talker, noisy in mixtures(kind, snr_db):
        clean, aligned = material.speech(talker), {}
        for denoiser, (_, latency) in material.DENOISERS.items():
            output = material.denoised(denoiser, noisy)
            aligned[denoiser] = np.roll(output, -latency)
            true = truth(clean, noisy, aligned[denoiser])
            outcome = watched(noisy, output)
            errors.append(_error_db(outcome, true.noise_reduction_db))
            if true.noise_reduction_db >= LEAST_REDUCTION_DB and true.lost_share <= MOST_LOST:
                working += 1
                alarms.update(outcome.first.keys())
        broken = (noisy, gated(clean, aligned["RNNoise"]), noisy * 0)
        for (fault, causes), output in zip(FAULTS.items(), broken, strict=True):
            named[fault] += _is_named(watched(noisy, np.roll(output, RATE // 50)), causes)
    close = f"{sum(error <= 3 for error in errors)} of {len(errors)}"
    found = " | ".join(str(named[fault]) for fault in FAULTS)
    print(f"| {kind} | {snr_db} | {working} | {listed(alarms)} | {close} | {found} |", flush=True)
    return not alarms


def noises_alone() -> bool:
    """A denoiser that silences a noise while nobody talks must raise nothing."""
    print("| Noise alone, with a silent output | Runs | With an alarm |\n|---|---|---|")
    alarms = {}
    for kind in material.NOISES:
        noises = [material.at_level(material.background(kind, seed), -30) for seed in range(10)]
        alarms[kind] = sum(bool(watched(noise, noise * 0).first) for noise in noises)
        print(f"| {kind} | {len(noises)} | {alarms[kind]} |")
    return not any(alarms.values())


def main() -> int:
    """Return 1 if there was a false alarm."""
    faults = " | ".join(f"Named {fault}, of {TALKERS_EACH}" for fault in FAULTS)
    print(f"| Noise | SNR, dB | Runs that work | False alarms | Reduction within 3 dB | {faults} |")
    print("|---" * (5 + len(FAULTS)) + "|")
    quiet = [_row(*row) for row in itertools.product(material.NOISES, SNRS_DB)]
    print()
    quiet.append(noises_alone())
    print()
    enhancer_voice.run()
    return 0 if all(quiet) else 1


if __name__ == "__main__":
    sys.exit(main())
