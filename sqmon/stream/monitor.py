"""Aligns, scores, diagnoses and judges one stream."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from sqmon.dsp.cells import CELLS_PER_SECOND
from sqmon.stream.align.aligner import Aligned, Aligner, Began
from sqmon.stream.align.compensator import Delay
from sqmon.stream.align.output_timeout import SILENT_SECONDS
from sqmon.stream.align.pairing import SkippedTick, Tick
from sqmon.stream.assessment import Assessment
from sqmon.stream.call import Call
from sqmon.stream.events import (
    DelayChanged,
    EndReason,
    Event,
    StateChanged,
    VerdictChanged,
    WindowScored,
)
from sqmon.stream.settings import MonitorSettings
from sqmon.stream.status import (
    ENDED,
    NO_OUTPUT,
    NO_SPEECH,
    SCORING,
    STALLED,
    WARMING_UP,
    State,
    Status,
    Verdict,
    WindowAudio,
)
from sqmon.stream.verdict import ScoreJudge, decide
from sqmon.stream.windows.slow import SlowJob, SlowResult
from sqmon.wire import PROCESSED, Block

ENDED_SECONDS = 60.0  # for which the last scores stay, so that a short call is scraped
MOST_DEAR_STRETCH = 3.0
VANISHED_SECONDS = 10.0  # with no block, after which a stream's audio is freed
LAST_JOBS_SECONDS = 15.0  # for which a call's summary waits for its slow measures


def exhaust(stages: Iterator[None]) -> None:
    for _ in stages:
        pass


class Monitor:
    """Takes the blocks of one stream, and tells its verdict, state and scores.

    Time is the sample position, so a replay at any speed gives the same scores, and how audio is
    cut into blocks never changes one. The caller's clock, in seconds, decides only when a sender
    is silent, when scores expire, and how roles from different runs pair up. One thread at a
    time may use a monitor.

    With `defer_slow`, the caller runs the slow measures: see `take_jobs` and `complete`. `call`
    goes on from another monitor's `open_call`.
    """

    def __init__(
        self,
        settings: MonitorSettings | None = None,
        *,
        defer_slow: bool = False,
        call: Call | None = None,
    ) -> None:
        self.settings = settings or MonitorSettings()
        self.state = WARMING_UP
        self._aligner = Aligner(self.settings)
        self._assessment: Assessment | None = None
        self._judges: dict[Began, ScoreJudge | None] = {}  # so that a baseline outlives a gap
        self._call = call or Call()
        self._jobs: list[SlowJob] | None = [] if defer_slow else None
        self._verdict = Verdict.IDLE
        self._causes: tuple[str, ...] = ()
        self._grounds: object = None  # of the verdict, unless that is a whole call's
        self._dear_stretch = self._share = 1.0
        self._now = self._ended_at = 0.0
        self._ending: EndReason | None = None  # set until the call's summary is given
        self._final = Status()
        self._scored_at: float | None = None
        self._verdict_since: float | None = None
        self._speech = self._delay_steps = 0
        self._damaged: Counter[str] = Counter()

    @property
    def may_be_muted(self) -> bool:
        """Whether the output has gone dead, but not yet for long enough to be called muted."""
        return self._aligner.may_be_muted()

    @property
    def open_call(self) -> Call | None:
        """The call so far, or None once its `CallEnded` has been given."""
        return None if self.state is ENDED and not self._ending else self._call

    def stretch_steps(self, factor: float) -> None:
        """Save time by scoring the dear measures only once in so many steps; 1 scores them all.

        Beyond a factor of 3, only a share of a healthy stream is aligned and scored at all. The
        rest is still watched for a dead or missing output. That begins with its first score.
        """
        self._dear_stretch = factor if factor < MOST_DEAR_STRETCH else MOST_DEAR_STRETCH
        self._share = self._dear_stretch / factor

    def expect_gap(self) -> None:
        """Say that blocks were dropped, so that the next ones do not wait for them."""
        locked = self._aligner.delay().seconds is not None
        for intake in self._aligner.intakes.values():
            intake.expect_gap(bridge=locked)

    def push(self, block: Block, arrived: float) -> list[Event]:
        """Take a block, and return what it settled."""
        events: list[Event] = []
        exhaust(self.push_in_stages(block, arrived, events))
        return events

    def push_in_stages(
        self, block: Block, arrived: float, events: list[Event], followed: bool = False
    ) -> Iterator[None]:
        """Add to `events` what `push` returns, but pause before a window is scored.

        Many streams' windows cost less one after another, while the measures are in the caches.
        The monitor takes nothing else until this has run to its end. `followed` promises the
        output's block next, which spares the reference's a look for audio that is not there yet.
        """
        self._now = arrived
        self._aligner.share = 1.0 if self.state is WARMING_UP else self._share
        if metadata := block.metadata:
            self._aligner.unpaired = metadata.unpaired
        yield from self._take(self._aligner.push(block, arrived, followed), events)
        self._begin_call_if_new(events)
        if self.state is not ENDED:
            call = self._call
            call.start, call.end = arrived if call.start is None else call.start, arrived
            if metadata:
                call.note_metadata(block.role, metadata)
        if not (followed and self.state is SCORING) or self._aligner.ended:
            self._update_state(events)

    def advance(self, now: float) -> list[Event]:
        """Let time pass. Call this about once a second, so that a silent sender is noticed."""
        self._now = now
        events = self._settle(self._aligner.advance(now), [])
        if self.state is ENDED and now - self._ended_at >= SILENT_SECONDS:
            self._aligner.release()
            if now - self._ended_at >= LAST_JOBS_SECONDS:
                self._sum_up(events)
            if not self._ending:
                self._assessment = None  # not at once, so that its audio can still be saved
        elif self.state is STALLED and now - self._call.end >= VANISHED_SECONDS:
            self._suspend(events)
        return events

    def finish(self, reason: EndReason = "ended") -> list[Event]:
        """End the stream, and settle the windows still waiting for audio that will not come.

        The last event is `CallEnded`, unless that has been given already.
        """
        events = self._settle(self._aligner.finish(self._now), [], reason)
        self._sum_up(events)
        return events

    def reconfigure(self, settings: MonitorSettings) -> list[Event]:
        """Score afresh with other settings. The call goes on, and one that is over stays so."""
        self.settings, self._judges = settings, {}
        if self.state is not ENDED:
            self._assessment = None
        return self._settle(self._aligner.reconfigure(settings, self._now), [])

    def take_jobs(self) -> list[SlowJob]:
        """Return the windows that wait for a slow measure. Each one's result goes to `complete`."""
        jobs = self._jobs.copy() if self._jobs else []
        if self._jobs:
            self._jobs.clear()
        return jobs

    def complete(self, result: SlowResult) -> list[Event]:
        events: list[Event] = []
        if not (assessment := self._assessment):
            return [*result.skipped]
        self._record(assessment.complete(result), events)
        if self.state is not ENDED:
            self._decide(self.state, events)
        elif self._ending:
            self._final = self._final._replace(scores=assessment.windows.scores)
            self._decide(assessment.state, events)
            if not assessment.windows.awaited:
                self._sum_up(events)
        return events

    def status(self) -> Status:
        """Return the verdict, state, scores and diagnosis as of the last call."""
        transport = {role: intake.transport() for role, intake in self._aligner.intakes.items()}
        ended = self.state is ENDED
        recent = ended and self._now - self._ended_at < ENDED_SECONDS
        with_totals = partial(
            self._final._replace if recent else Status,
            state=self.state,
            verdict=self._verdict,
            causes=self._causes,
            verdict_since=self._verdict_since,
            scored_at=self._scored_at,
            transport=transport,
            speech_seconds=self._speech / CELLS_PER_SECOND,
            dropout_seconds=self._damaged["dropouts"] / CELLS_PER_SECOND,
            concealed_seconds=self._damaged["concealment"] / CELLS_PER_SECOND,
            delay_steps=self._delay_steps,
            labels=self._call.labels,
            rtp=self._call.rtp.copy(),
        )
        assessment = self._assessment
        if assessment is None or ended or self.state is STALLED:
            return with_totals()
        windows, diagnosis, judge = assessment.windows, assessment.diagnosis, assessment.judge
        delay, evidence = self._delay(assessment), diagnosis.evidence
        return with_totals(
            scores=windows.scores,
            analysis_rate=windows.rate,
            pesq_mode=windows.pesq_mode,
            judge=judge.measure.key if judge else None,
            baseline=judge.baseline.value if judge else None,
            advice=assessment.advice,
            delay_seconds=delay.seconds,
            clock_drift_ppm=delay.drift_ppm,
            polarity=delay.polarity,
            gain_db=evidence.gain_db,
            noise_reduction_db=evidence.noise_reduction_db,
            lost_speech_ratio=evidence.lost_speech_ratio,
            signals=evidence.signals,
            impairments=diagnosis.impairments,
        )

    def window_audio(self) -> WindowAudio | None:
        """Return a copy of the last `window` seconds of speech, aligned as they are scored.

        While a fault stands that they would not show, it is the last 10 s as they were sent.
        """
        if not (assessment := self._assessment):
            return None
        return assessment.diagnosis.evidence.excerpt.audio() or assessment.windows.audio()

    def _delay(self, assessment: Assessment) -> Delay:
        if assessment.fault is NO_OUTPUT or assessment.began.lead is PROCESSED:
            return Delay()
        return self._aligner.delay()

    def _settle(
        self, aligned: Iterable[Aligned], events: list[Event], reason: EndReason = "ended"
    ) -> list[Event]:
        exhaust(self._take(aligned, events))
        self._update_state(events, reason)
        return events

    def _update_state(self, events: list[Event], reason: EndReason = "ended") -> None:
        if self._aligner.ended:
            self._end(reason, events)
        elif self._aligner.is_stalled(self._now):
            if self._assessment and self.state is not STALLED:
                self._aligner.forgive()
                self._assessment.interrupt()
            self._enter(STALLED, events)
        else:
            self._enter(self._assessment.state if self._assessment else WARMING_UP, events)

    def _take(self, aligned: Iterable[Aligned], events: list[Event]) -> Iterator[None]:
        for item in aligned:
            assessment = self._assessment
            if isinstance(item, Tick):
                assert assessment
                assessment.add(item)
                if item.delay_changes:
                    self._record(item.delay_changes, events)
                if assessment.windows.is_due:
                    yield
                    self._record(assessment.score(self._dear_stretch), events)
                if concluded := assessment.conclude(item):
                    self._record(concluded, events)
                self._enter(assessment.state, events)
                self._spend(item.count, item.speech)
            elif isinstance(item, SkippedTick):
                assert assessment
                self._record(assessment.pass_over(item, self._dear_stretch), events)
                self._spend(*item)
            elif isinstance(item, Began):
                self._begin(item, events)
            else:
                events.append(item)

    def _begin(self, began: Began, events: list[Event]) -> None:
        self._begin_call_if_new(events)
        # A restart goes on with the same window, so that a crash loop is scored too.
        if not self._assessment or self._assessment.began != began:
            self._assessment = Assessment(
                self.settings, began, self._call.rtp, self._damaged, self._jobs
            )
            self._assessment.judge = self._judges.setdefault(began, self._assessment.judge)
            if not self._aligner.is_stalled(self._now):
                self._enter(WARMING_UP, events)

    def _record(self, new: Iterable[Event], events: list[Event]) -> None:
        for event in new:
            if isinstance(event, WindowScored):
                assert self._assessment
                self._scored_at = self._now
                self._call.add_scores(event.scores, self._delay(self._assessment).seconds)
            elif isinstance(event, DelayChanged):
                self._delay_steps += event.before is not None
            events.append(event)

    def _spend(self, cells: int, speech: int) -> None:
        self._speech += speech
        self._call.speech_seconds += speech / CELLS_PER_SECOND
        if speech or (self._causes and self.state is NO_SPEECH):
            self._call.spend(cells / CELLS_PER_SECOND, self._verdict, self._causes)

    def _enter(self, state: State, events: list[Event]) -> None:
        if state is not self.state:
            events.append(StateChanged(self.state, state))
            self.state = state
        self._decide(state, events)

    def _decide(self, state: State, events: list[Event]) -> None:
        assessment = self._assessment
        harmful = assessment.diagnosis.harmful if assessment else ()
        trouble = assessment.judge.trouble if assessment and assessment.judge else None
        if (grounds := (state, harmful, trouble)) != self._grounds:
            self._announce(*decide(*grounds), events)
            self._grounds = grounds

    def _announce(self, verdict: Verdict, causes: tuple[str, ...], events: list[Event]) -> None:
        if verdict is not self._verdict or causes != self._causes:
            events.append(VerdictChanged(self._verdict, verdict, causes))
            if verdict is not self._verdict:
                self._verdict_since = self._now
            self._verdict, self._causes = verdict, causes

    def _suspend(self, events: list[Event]) -> None:
        """Score what a stalled stream still holds, for its call's sake, and free its audio."""
        if not (assessment := self._assessment):
            return
        quiet: list[Event] = []
        since, scored_at = self._verdict_since, self._scored_at
        exhaust(self._take(self._aligner.suspend(self._now), quiet))
        self._record(assessment.finish(), quiet)
        self._enter(assessment.state, quiet)
        self._call.stalled_as = self._verdict, self._causes
        assessment.interrupt()
        self._assessment = None
        self._enter(STALLED, quiet)
        self._verdict_since, self._scored_at = since, scored_at
        events += (event for event in quiet if isinstance(event, WindowScored))

    def _begin_call_if_new(self, events: list[Event]) -> None:
        if self.state is ENDED and not self._aligner.ended:
            self._sum_up(events)
            self._assessment, self._call, self._judges = None, Call(), {}
            self._enter(WARMING_UP, events)

    def _end(self, reason: EndReason, events: list[Event]) -> None:
        if self.state is ENDED:
            return
        if assessment := self._assessment:
            self._record(assessment.finish(), events)
            self._enter(assessment.state, events)
        self._final, self._ended_at, self._ending = self.status(), self._now, reason
        events.append(StateChanged(self.state, ENDED))
        self.state = ENDED
        if not (assessment and assessment.windows.awaited):
            self._sum_up(events)

    def _sum_up(self, events: list[Event]) -> None:
        """From here on, the stream's verdict is that of its whole call."""
        if reason := self._ending:
            self._ending = None
            if self._assessment:
                self._assessment.windows.awaited.clear()
            ended = self._call.summary(reason, self._verdict, self._causes, self.settings.window)
            causes = self._causes if ended.verdict is self._verdict and not ended.causes else ()
            self._announce(ended.verdict, ended.causes or causes, events)
            self._grounds = None
            events.append(ended)
