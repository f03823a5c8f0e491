"""Scores and diagnoses the aligned audio of one stream, across restarts of its senders."""

from collections import Counter
from collections.abc import Iterator, Mapping

from sqmon.dsp.cells import SOUND, cells_in
from sqmon.measures.registry import SCORES
from sqmon.stream.align.aligner import Began
from sqmon.stream.align.pairing import SkippedTick, Tick
from sqmon.stream.diagnosis.diagnosis import Diagnosis
from sqmon.stream.diagnosis.evidence import Evidence
from sqmon.stream.events import Event, WindowScored
from sqmon.stream.settings import MonitorSettings
from sqmon.stream.status import MUTED, NO_OUTPUT, NO_SPEECH, SCORING, UNALIGNED, WARMING_UP, State
from sqmon.stream.verdict import ScoreJudge
from sqmon.stream.windows.scorer import SPEECH_TO_SCORE, Windows
from sqmon.stream.windows.slow import SlowJob, SlowResult
from sqmon.wire import PacketCounts, Role

HOLD_THROUGH_PAUSE = cells_in(30)
ON_HOLD = cells_in(2)  # of music, more than of speech
SILENT_START = cells_in(2)
WAVEFORM_LOST_AFTER = cells_in(8)  # of speech
GAIN_LIMITS = (0.01, 100.0)


class Assessment:
    """`damaged` gathers the cells of speech that each kind of impairment has damaged."""

    def __init__(
        self,
        settings: MonitorSettings,
        began: Began,
        rtp: Mapping[Role, PacketCounts],
        damaged: Counter[str],
        jobs: list[SlowJob] | None,
    ) -> None:
        self.began = began
        self.windows = Windows(settings, *began, jobs)
        self.diagnosis = Diagnosis(Evidence(*began, rtp), settings.ignore)
        self.judge: ScoreJudge | None = None
        if key := self.windows.choice.judge:
            apart = max(settings.step, settings.step_of(SCORES[key]))
            self.judge = ScoreJudge(SCORES[key], self.windows.pesq_mode, apart)
        self.fault: State | None = None
        self._settings, self._damaged, self._jobs = settings, damaged, jobs
        self._cells = self._speech = self._pause = self._inexact = self._music = 0
        self._scored = self._finished = False
        self._unscored = 0  # speech since the last window, which grows only if nearly all is lost
        self._longest_unscored = cells_in(settings.step + settings.window)

    @property
    def state(self) -> State:
        silent_start = self._speech < SPEECH_TO_SCORE and self._cells >= SILENT_START
        if (silent_start and not self.fault) or self._pause >= HOLD_THROUGH_PAUSE:
            return NO_SPEECH
        return self.fault or (SCORING if self._scored else WARMING_UP)

    @property
    def advice(self) -> str | None:
        return self.judge.advice if self.judge and self._inexact >= WAVEFORM_LOST_AFTER else None

    def interrupt(self) -> None:
        """The stream has stalled, so neither its scores nor its fault are current."""
        if self.fault:
            self._change_fault(None)
        self._forget_scores()

    def add(self, tick: Tick) -> None:
        """Take a tick. Then `score` any windows that are due, and `conclude` it."""
        self._count(tick.count, tick.speech)
        self._unscored = 0 if tick.fault else self._unscored + tick.speech
        if tick.speech and not tick.fault:
            self._inexact = 0 if tick.exact else self._inexact + tick.speech
        if tick.fault is not self.fault:
            self._change_fault(tick.fault)
        self.diagnosis.observe(tick, self._damaged)
        if self._settings.remove_gain and not tick.dead:
            gain = min(max(self.diagnosis.evidence.gain(), GAIN_LIMITS[0]), GAIN_LIMITS[1])
            for rows in (tick.audio, tick.wide):
                if rows is not None:
                    rows[1] /= gain
        self._note_music(tick)
        self.windows.add(tick)

    def score(self, step_stretch: float) -> Iterator[Event]:
        return self._noting(self.windows.score_due(self.fault, step_stretch))

    def conclude(self, tick: Tick) -> list[Event]:
        events: list[Event] = []
        if self._pause >= HOLD_THROUGH_PAUSE or self._unscored > self._longest_unscored:
            self._forget_scores()
        elif self.fault and not self._scored:
            self._scored = True
            events.append(self.windows.fail(tick.start_seconds, self.fault))
        if self.diagnosis.review_due:
            events += self._review()
        return events

    def pass_over(self, skipped: SkippedTick, step_stretch: float) -> Iterator[Event]:
        self._count(skipped.cells, skipped.speech)
        if self._pause >= HOLD_THROUGH_PAUSE:
            self._forget_scores()
        return self._noting(self.windows.pass_over(skipped.speech, self.fault, step_stretch))

    def complete(self, result: SlowResult) -> Iterator[Event]:
        for event in self.windows.complete(result):
            if isinstance(event, WindowScored):
                self._judge_score(event)
            yield event

    def finish(self) -> Iterator[Event]:
        self._finished = True
        yield from self._noting(self.windows.finish(self.fault))
        yield from self._review()

    def _count(self, cells: int, speech: int) -> None:
        self._cells += cells
        self._speech += speech
        self._pause = 0 if speech else self._pause + cells

    def _note_music(self, tick: Tick) -> None:
        """Its first second or two pass for speech, and must not spoil the scores after a hold."""
        if tick.speech:
            self._music = self._music and max(self._music - tick.speech, 0)
        elif tick.cells[0, -1, SOUND]:
            self._music = min(self._music + tick.count, ON_HOLD)
            if self._music == ON_HOLD:
                self.windows.leave_behind()

    def _noting(self, events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            self._unscored = 0
            if isinstance(event, WindowScored):
                self._scored = True
                self._judge_score(event)
            yield event

    def _judge_score(self, window: WindowScored) -> None:
        if (judge := self.judge) and judge.measure.key in window.scores and not window.fault:
            if (
                judge.measure.needs_waveform
                and self._settings.max_delay
                and not self._settings.judge_by
            ):
                judge.resynthesised = self._inexact >= min(self._speech, WAVEFORM_LOST_AFTER)
            harmed = bool(self.diagnosis.harmful)
            judge.observe(self.windows.scores, harmed=harmed, last=self._finished)

    def _review(self) -> Iterator[Event]:
        if self.judge and self.judge.suspects:
            self.diagnosis.look_closer()
        return self.diagnosis.review(same_speech=self.fault in (None, MUTED))

    def _forget_scores(self) -> None:
        self.windows.forget_scores()
        self._scored = False
        if self.judge:
            self.judge.interrupt()

    def _change_fault(self, fault: State | None) -> None:
        if self.fault in (NO_OUTPUT, UNALIGNED) and not fault:
            # What was not the path's output must not be scored as if it were.
            self.windows = Windows(self._settings, *self.began, self._jobs)
        evidence = Evidence(*self.began, self.diagnosis.evidence.rtp)
        self.diagnosis = Diagnosis(evidence, self._settings.ignore, self.diagnosis)
        self._scored = False
        if not fault:
            self._forget_scores()
        self.fault = fault
