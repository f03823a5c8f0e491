"""Scores of long audio: each tally takes it a section at a time, and keeps none of it."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from statistics import fmean
from typing import Protocol

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.errors import NoSpeechError, TooShortError
from sqmon.measures.algorithms.snr import Energies
from sqmon.measures.registry import SCORES
from sqmon.scoring.scores import Scores
from sqmon.scoring.section import Section
from sqmon.stream.whole import speech_seconds
from sqmon.wire import Role

# Seconds.
POOLING_WINDOW = 10
LEAST_WINDOW_SPEECH = 1.0
_OF_ENERGIES = ("snr", "si_sdr", "si_sdr_improvement")
_OF_CORRELATIONS = ("sdr", "sir", "sar")


class _Tally(Protocol):
    def add(self, section: Section) -> None: ...
    def values(self) -> dict[str, float]: ...


def pool(
    sections: Iterable[Section],
    keys: Sequence[str],
    seconds: float,
    several: bool,
    scores: Scores,
    workers: int,
) -> dict[str, float]:
    """Return the scores of audio that lasts `seconds`, in one section or in `several`."""
    windowed = [key for key in keys if seconds > SCORES[key].longest_whole]
    rest = [key for key in keys if key not in windowed]
    if not (windowed or several):
        return next(iter(sections)).measure(keys, scores.pesq_mode)
    threads = ThreadPoolExecutor(workers)
    try:
        tallies = _tallies(rest, scores, threads) if several else [_Whole(rest, scores)]
        windows = _Mean(windowed, scores, threads, POOLING_WINDOW)
        for section in sections:
            own = [threads.submit(t.add, section) for t in tallies if not isinstance(t, _Mean)]
            for tally in (windows, *tallies):
                if isinstance(tally, _Mean):
                    tally.add(section)
            for task in own:
                task.result()
        values = {key: value for t in (windows, *tallies) for key, value in t.values().items()}
    finally:
        threads.shutdown(cancel_futures=True)
    if windowed:
        scores.notes.append(
            f"{', '.join(windowed)}: pooled over {len(windows.scored)} windows of about "
            f"{POOLING_WINDOW} s, weighted by their speech"
        )
    return values


def _tallies(keys: Sequence[str], scores: Scores, threads: Executor) -> list[_Tally]:
    framed = [key for key in keys if SCORES[key].per_frame]
    others = [key for key in keys if key not in (*framed, *_OF_ENERGIES, *_OF_CORRELATIONS)]
    tallies: list[_Tally] = [_Frames(framed, scores), _Mean(others, scores, threads, None)]
    if {*keys} & {*_OF_ENERGIES}:
        tallies.append(_Energies())
    if {*keys} & {*_OF_CORRELATIONS}:
        tallies.append(_Correlations(with_input=bool({*keys} & {"sir", "sar"})))
    return tallies


class _Whole:
    def __init__(self, keys: Sequence[str], scores: Scores) -> None:
        self._keys, self._mode = keys, scores.pesq_mode
        self._values: dict[str, float] = {}

    def add(self, section: Section) -> None:
        self._values = section.measure(self._keys, self._mode)

    def values(self) -> dict[str, float]:
        return self._values


class _Mean:
    """The mean over sections, or over their parts of about `seconds`, weighted by their speech."""

    def __init__(
        self, keys: Sequence[str], scores: Scores, threads: Executor, seconds: float | None
    ) -> None:
        self._keys, self._mode, self._threads = keys, scores.pesq_mode, threads
        self._seconds = seconds
        self._gated = False  # whether the gate has found speech anywhere
        self.scored: list[tuple[float, dict[str, float]]] = []

    def add(self, section: Section) -> None:
        if not self._keys:
            return
        parts = section.split(self._seconds) if self._seconds else [section]
        # With no source, silence may be the fault, so it counts like speech.
        sourced = len(section.signals) > 1
        weights = [speech_seconds(part.lead, part.rate) if sourced else 0.0 for part in parts]
        if max(weights) >= LEAST_WINDOW_SPEECH and not self._gated:
            self._gated, self.scored = True, []
        if not self._gated:  # too faint or noisy for the gate: let the measure decide
            weights = [part.length for part in parts]
        tasks = [
            (weight, self._threads.submit(part.measure, self._keys, self._mode))
            for weight, part in zip(weights, parts, strict=True)
            if weight >= LEAST_WINDOW_SPEECH
        ]
        self.scored += [
            (weight, task.result())
            for weight, task in tasks
            if not isinstance(task.exception(), NoSpeechError | TooShortError)
        ]

    def values(self) -> dict[str, float]:
        if self._keys and not self.scored:
            title = SCORES[self._keys[0]].title
            raise NoSpeechError(f"the reference has too little speech for {title}.")
        weights = [weight for weight, _ in self.scored]
        return {key: fmean([each[key] for _, each in self.scored], weights) for key in self._keys}


class _Frames:
    """The value of every frame is kept, since the worst 5% of them all may be trimmed."""

    def __init__(self, keys: Sequence[str], scores: Scores) -> None:
        self._mode = scores.pesq_mode
        self._kernels = {key: of()[0] for key in keys if (of := SCORES[key].frames)}
        self._frames: dict[str, list[Float32Array]] = {key: [] for key in keys}

    def add(self, section: Section) -> None:
        from sqmon.measures.algorithms.framewise import pool_window

        window = section.window([*self._kernels], self._mode)
        for key, kernel in self._kernels.items():
            self._frames[key].append(pool_window(window, kernel)[1].copy())

    def values(self) -> dict[str, float]:
        from sqmon.measures.algorithms.pooling import mean_of

        return {
            key: mean_of(np.concatenate(self._frames[key]), kernel.trimmed)
            for key, kernel in self._kernels.items()
        }


class _Energies:
    def __init__(self) -> None:
        self._of = {Role.PROCESSED: Energies(), Role.INPUT: Energies()}

    def add(self, section: Section) -> None:
        for role in self._of.keys() & section.signals.keys():
            self._of[role] += Energies.of(section.signals[Role.REFERENCE], section.signals[role])

    def values(self) -> dict[str, float]:
        output, source, clamp = *self._of.values(), SCORES["si_sdr"].clamp
        improvement = clamp(output.si_sdr) - clamp(source.si_sdr)
        return dict(zip(_OF_ENERGIES, (output.snr, output.si_sdr, improvement), strict=True))


class _Correlations:
    def __init__(self, *, with_input: bool) -> None:
        from sqmon.measures.algorithms.bss import Correlations

        self._with_input, self._sums = with_input, Correlations()

    def add(self, section: Section) -> None:
        clean = section.signals[Role.REFERENCE]
        noise = [section.signals[Role.INPUT] - clean] if self._with_input else []
        self._sums.add([clean, *noise], [section.signals[Role.PROCESSED]])

    def values(self) -> dict[str, float]:
        ratios = self._sums.ratios(targets=1)[:, 0, 0].tolist()
        return dict(zip(_OF_CORRELATIONS, ratios, strict=True))
