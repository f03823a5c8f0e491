"""The spans of speech that have not matched at the lag in use, and when to search for another."""

from sqmon.dsp.cells import cells_in
from sqmon.stream.align.lags import LagMeter, Span
from sqmon.stream.align.search import LEAST_TO_SEARCH, is_unlike
from sqmon.stream.align.tracking import UNALIGNED, WAVEFORM, Tracking

SPEECH_TO_GIVE_UP = cells_in(4)
SPEECH_AFTER_MUTE = cells_in(1.5)  # it is at fault anyway, so less proves other sound
LEAST_TO_DISOWN = cells_in(0.8)  # at the end of a short call
OTHER_SOUND = cells_in(0.3)  # more than the one span in which an output dies
LONGEST_DOUBT = cells_in(30)
# Searches that fail come ever more seldom, so that wrong audio costs no more than right audio.
SEARCH_EVERY, SEARCH_GIVEN_UP = cells_in(0.5), cells_in(2.5)
QUICK_SEARCHES = 3


class Doubts:
    def __init__(self, start: int) -> None:
        self.spans: list[Span] = []
        self.expired = 0  # speech of spans too old to keep
        self._searched, self._failures = start, 0
        self._other_sound, self._was_dead = 0, False

    @property
    def speech(self) -> int:
        return sum([span.speech for span in self.spans])

    @property
    def hears_other_sound(self) -> bool:
        return self._other_sound >= OTHER_SOUND

    @property
    def outlast_a_mute(self) -> bool:
        """Whether sound has come back to a dead output, but none that matches."""
        return self._was_dead and bool(self.spans)

    def note_sound(self, span: Span) -> None:
        """Count what the other track holds while nothing matches, in the lead's pauses too."""
        if (self.spans or self._was_dead) and not span.dead:
            self._other_sound += max(span.speech, span.sounding * OTHER_SOUND // 2)

    def clear(self) -> None:
        self.spans, self.expired, self._failures = [], 0, 0
        self._other_sound, self._was_dead = 0, False

    def forget_dead(self) -> None:
        self._was_dead |= any(span.dead for span in self.spans)
        self.spans = [span for span in self.spans if not span.dead]

    def expire(self, head: int) -> None:
        while self.spans and self.spans[0].start < head - LONGEST_DOUBT:
            self.expired += self.spans.pop(0).speech

    def begin_search(self, head: int, unseen: int, state: Tracking) -> bool:
        """Say whether a search is due. The other track may still lack the last `unseen` cells."""
        if state is UNALIGNED:
            interval = SEARCH_GIVEN_UP
        elif self._failures < QUICK_SEARCHES or self._is_enough(head - unseen):
            interval = SEARCH_EVERY
        else:  # a waveform that has only stepped is found at once, and an envelope needs speech
            interval = SEARCH_GIVEN_UP if state is WAVEFORM else 2 * SEARCH_EVERY
        if head < self._searched + interval or not self.has_news(unseen):
            return False
        self._searched = head
        return True

    def has_news(self, unseen: int) -> bool:
        """Whether a search could still find what the last one did not."""
        return self._searched < self.spans[-1].stop + unseen and self.speech >= LEAST_TO_SEARCH

    def is_exhausted(self, head: int, unseen: int) -> bool:
        return head >= self.spans[-1].stop + unseen and not self.has_news(unseen)

    def is_conclusive(self, meter: LagMeter, lags: tuple[int, int]) -> bool:
        """Whether audio that has ended with no match was enough to be called unaligned."""
        doubted = self.speech + self.expired
        return doubted >= SPEECH_TO_GIVE_UP // 2 or (
            doubted >= LEAST_TO_DISOWN and is_unlike(meter, self.spans, lags)
        )

    def note_failure(self, seen: int) -> bool:
        """Nothing matched the speech before the cell `seen`. Say whether that is enough of it."""
        self._failures += 1
        enough, searched = self._is_enough(seen), self._speech_before(seen)
        while searched - self.spans[0].speech >= SPEECH_TO_GIVE_UP:
            searched -= self.spans.pop(0).speech
        return enough

    def _is_enough(self, seen: int) -> bool:
        least = SPEECH_AFTER_MUTE if self._was_dead else SPEECH_TO_GIVE_UP
        return self._speech_before(seen) + self.expired >= least

    def _speech_before(self, cell: int) -> int:
        return sum([span.speech for span in self.spans if span.stop <= cell])
