"""Decides when a window of active speech is due, and has it scored."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import CELLS_PER_SECOND, cells_in
from sqmon.measures.rates import PesqMode, default_pesq_mode
from sqmon.measures.registry import SCORES
from sqmon.measures.sliding import SlidingScorer, score_window
from sqmon.measures.window import Window
from sqmon.stream.align.pairing import Tick
from sqmon.stream.events import WindowScored, WindowSkipped
from sqmon.stream.settings import MonitorSettings
from sqmon.stream.status import State, WindowAudio
from sqmon.stream.windows.active_speech import ActiveSpeech
from sqmon.stream.windows.choice import MeasureChoice
from sqmon.stream.windows.slow import SlowJob, SlowResult, skips
from sqmon.wire import INPUT, PROCESSED, REFERENCE, Role

FIRST_SCORE_SECONDS = 3.2  # of speech
LAST_SCORE_SECONDS = 1.0  # of speech, for a call that ends sooner
SPEECH_TO_SCORE = cells_in(0.3)  # in a window that keeps its pauses

WindowEvent = WindowScored | WindowSkipped
_JOB_IDS = count()


class Windows:
    """`scores` holds the latest value of each measure.

    Slow measures are added to `jobs` for someone else to run or, if that is None, scored at once.
    """

    def __init__(
        self, settings: MonitorSettings, rate: int, lead: Role, jobs: list[SlowJob] | None
    ) -> None:
        self.rate, self.lead = rate, lead
        self.scores: dict[str, float] = {}
        self.is_due = False  # the last tick has completed a window
        self.awaited: set[int] = set()  # the jobs whose scores would still be current
        self.choice = MeasureChoice(settings, rate, lead)
        self.pesq_mode: PesqMode = default_pesq_mode(rate)
        if settings.pesq_mode and rate > 8000:
            self.pesq_mode = settings.pesq_mode
        self._jobs = jobs
        self._skip = settings.pauses == "skip"
        grain = rate // CELLS_PER_SECOND if self._skip else 1
        self._window = round(settings.window * rate / grain) * grain
        self._step = round(settings.step * rate / grain) * grain
        self._first_seconds = min(FIRST_SCORE_SECONDS, settings.window)
        keep = self._window
        self._speech = ActiveSpeech(rate, keep, skip_pauses=self._skip)
        self._wide_rate = wide = settings.wide_rate(rate) or 0
        self._wide = (
            ActiveSpeech(wide, keep * wide // rate, skip_pauses=self._skip) if wide else None
        )
        may_move = self._skip or settings.max_delay > 0
        self._scorer = SlidingScorer(rate, self.pesq_mode, may_move=may_move)
        self._next_end = None if self._skip else self._window
        self._last_end = self._exact_from = self._passed = self._resumed_at = self._first = 0
        self._input_exact_from = 0

    def add(self, tick: Tick) -> None:
        speech = self._speech
        speech.add(tick.audio, tick.cells, tick.start_seconds, tick.length)
        if self._wide and tick.wide is not None:
            self._wide.add(tick.wide, tick.cells, tick.start_seconds, self._widen(tick.length))
        if tick.speech and not tick.exact:
            self._exact_from = speech.end
        if tick.speech and not tick.input_exact:
            self._input_exact_from = speech.end
        if self._next_end is None and speech.spoken_seconds >= self._first_seconds:
            self._next_end = speech.settled
        self.is_due = self._next_end is not None and self._next_end <= speech.settled

    def score_due(self, fault: State | None, step_stretch: float) -> Iterator[WindowEvent]:
        while self._next_end is not None and self._next_end <= self._speech.settled:
            end, self._next_end = self._next_end, self._next_end + self._step
            yield from self._score(end, fault, step_stretch)

    def pass_over(
        self, cells: int, fault: State | None, step_stretch: float
    ) -> Iterator[WindowEvent]:
        """Leave out so many cells of speech, and count the windows that they would have made.

        The speech before them is scored now, if no window has ended in it: its step may take long.
        """
        speech = self._speech
        speech.cut()
        if self._wide:
            self._wide.cut()
        if self._first < self._last_end <= self._resumed_at < speech.settled:
            self._next_end = speech.settled + self._step
            yield from self._score(speech.settled, fault, step_stretch)
        self._resumed_at = speech.settled
        windows, self._passed = divmod(
            self._passed + cells * self.rate // CELLS_PER_SECOND, self._step
        )
        for _ in range(windows):
            yield WindowSkipped(speech.stream_seconds(speech.end), "overload")

    def leave_behind(self) -> None:
        """Let no later window hold the talk so far. The scores stand until there are new ones."""
        if self._skip:
            self._first = self._speech.settled
            self._next_end = self._first + round(self._first_seconds * self.rate)

    def finish(self, fault: State | None) -> Iterator[WindowEvent]:
        """Score the speech that no window has held."""
        end = self._speech.settled
        if self._skip:
            wanted = self._speech.spoken_seconds >= min(LAST_SCORE_SECONDS, self._first_seconds / 2)
            wanted = wanted and end > self._last_end
            if self._first:
                wanted = wanted and end - self._first >= LAST_SCORE_SECONDS * self.rate
        else:
            wanted = not self._last_end and end >= LAST_SCORE_SECONDS * self.rate
        if wanted:
            self.choice.score_all_next()
            yield from self._score(end, fault, 1.0)

    def forget_scores(self) -> None:
        self.scores = {}
        self.awaited.clear()
        self.choice.score_all_next()

    def fail(self, end_seconds: float, fault: State) -> WindowScored:
        """Take the worst of each scale, so that a plain threshold alert fires."""
        keys = self.choice.keys
        scores = {
            k: float(SCORES[k].worst) for k in keys[True] if k in self.scores or k in keys[False]
        }
        self.awaited.clear()
        self.scores = scores
        return WindowScored(end_seconds, scores, fault=fault)

    def complete(self, result: SlowResult) -> Iterator[WindowEvent]:
        yield from result.skipped
        if result.id in self.awaited:
            self.awaited.remove(result.id)
            failed = {key for s in result.skipped if s.reason != "overload" for key in s.measures}
            held = {key: score for key, score in self.scores.items() if key not in failed}
            self.scores = {**held, **result.scores}
            if result.scores:
                yield WindowScored(result.end_seconds, result.scores)

    def audio(self) -> WindowAudio | None:
        end = self._speech.settled
        if end <= 0:
            return None
        start = max(end - self._window, 0)
        rows = self._read_wide(start, end) if self._wide else self._speech.read(start, end)
        roles = (self.lead, PROCESSED, INPUT)
        whole = (np.array(row) for row in rows if len(row) == len(rows[0]))
        return WindowAudio(self._wide_rate or self.rate, dict(zip(roles, whole, strict=False)))

    def _score(self, end: int, fault: State | None, step_stretch: float) -> Iterator[WindowEvent]:
        speech, start = self._speech, max(end - self._window, self._first)
        self._last_end = end
        speech.freeze(end)
        if self._wide:
            self._wide.freeze(self._widen(end))
        seconds = speech.stream_seconds(end)
        if not self._skip and np.count_nonzero(speech.speaking(start, end)) < SPEECH_TO_SCORE:
            yield WindowSkipped(seconds, "no_speech")
            return
        if fault:
            yield self.fail(seconds, fault)
            return
        window = self._window_of(start, end)
        input_length = 0 if window.input is None else len(window.input)
        current = self.choice.keys[
            input_length >= min(self._first_seconds * self.rate, end - start)
        ]
        keys, put_off = self.choice.choose(current, end, step_stretch)
        if put_off:
            yield WindowSkipped(seconds, "overload", put_off)
            if not keys:
                return
        if self._jobs is not None:
            keys = self._defer(window, keys, seconds, self._jobs)
        result = score_window(window, keys)
        held = {key: self.scores[key] for key in current if key in self.scores and key not in keys}
        self.scores = held | result.scores
        if result.failures:
            yield from skips(seconds, result.failures)
        if result.scores or not keys:
            yield WindowScored(seconds, result.scores, result.frames)

    def _defer(
        self, window: Window, keys: list[str], seconds: float, jobs: list[SlowJob]
    ) -> list[str]:
        """Make jobs of the slow measures, and return the rest."""
        families: dict[str, list[str]] = {}
        for key in keys:
            if not SCORES[key].inline:
                families.setdefault(SCORES[key].family or key, []).append(key)
        for family in families.values():
            copy = window.detached(SCORES[family[0]].sample_rate)
            jobs.append(SlowJob(next(_JOB_IDS), seconds, tuple(family), copy))
            self.awaited.add(jobs[-1].id)
        return [key for key in keys if SCORES[key].inline] if families else keys

    def _window_of(self, start: int, end: int) -> Window:
        reference, processed, source = self._by_role(self._speech.read(start, end))
        speaking = self._speech.speaking(start, end) if self._skip else None
        exact = start >= self._exact_from, self._exact_from
        window = self._scorer.window(start, reference, processed, source, speaking, *exact)
        window.input_exact_from = self._input_exact_from
        if self._wide:
            reference, processed, source = self._by_role(self._read_wide(start, end))
            window.wide = Window(reference, processed, self._wide_rate, source)
        return window

    def _by_role(self, rows: list[Float32Array]) -> tuple[Any, Float32Array, Float32Array | None]:
        if self.lead is REFERENCE:
            return rows[0], rows[1], rows[2] if len(rows) > 2 else None
        return None, rows[1], rows[0] if self.lead is INPUT else None

    def _widen(self, samples: int) -> int:
        return samples * self._wide_rate // self.rate

    def _read_wide(self, start: int, end: int) -> list[Float32Array]:
        assert self._wide
        return self._wide.read(self._widen(start), self._widen(end))
