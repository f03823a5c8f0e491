"""Finds the leg that each leg's audio comes from, if the capture holds it."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqmon.rtp.datagrams import Flow
from sqmon.rtp.envelope import Contour
from sqmon.rtp.legs import Leg
from sqmon.rtp.likeness import find_alike, likeness
from sqmon.rtp.sip import Call

LEAST_SOUND = 1.2  # seconds, to match by
# The least correlation, and the least for a likely source. Different speech stays under 0.6.
SAME_SPEECH, LIKELY_SAME_SPEECH = 0.75, 0.65
EAGER_TRIES = 4  # by sound, until which a leg looks for its source in every round
ROUNDS_APART = 5  # from then on
MOST_TRIED = 4  # of the legs that start near it, and of those that sound like it
MOST_OF_A_CALL = 16
START_SECONDS = 1.0  # within which a relay starts to send what it gets
SAME_TIME = 0.015  # a lag that does not tell which leg is first
LONGEST_UNPLACED_LAG = 0.5  # where neither signalling nor addresses tie two legs
CROWD = 2  # further legs with the same speech
LEAST_UNHEARD = 1.5  # seconds of a source's sound, with none in the output
STRAY_SOUND = 0.2


class Link(NamedTuple):
    source: Leg
    lag: float
    heard: bool  # the same speech was found in both


def _are_opposite(one: Leg, other: Leg) -> bool:
    """Whether the other goes back to where one came from, by its address or by signalling."""
    if one.source == other.destination:
        return True
    sides = {_towards_caller(one), _towards_caller(other)}
    return one.call is other.call and sides == {True, False}


def _towards_caller(leg: Leg) -> bool | None:
    if leg.receiver:
        return leg.receiver.of_caller
    return not leg.sender.of_caller if leg.sender else None


def _is_signalled(source: Leg, output: Leg) -> bool:
    """A relay announces its own address after that of the party to which it will send."""
    relay, party = source.receiver, output.receiver
    if not (relay and party and relay.call is party.call):
        return False
    return relay.of_caller == party.of_caller and relay.order > party.order


def _is_routed(source: Leg, output: Leg) -> bool:
    """Whether the addresses tell that the output is the later: it leaves where the source goes."""
    return source.destination[0] == output.source[0] and source.source[0] != output.destination[0]


class Matcher:
    """`links` holds the source of each leg that has one."""

    def __init__(self, flows: Mapping[Flow, Mapping[int, Leg]]) -> None:
        self.links: dict[Leg, Link] = {}
        self._flows = flows
        self._round = 0
        self._until = 0.0
        self._sounded: set[Leg] = set()
        self._tries: Counter[Leg] = Counter()
        self._lags: dict[tuple[Leg, Leg], tuple[float, float]] = {}
        self._contours: dict[Leg, Contour] = {}
        self._claimed: dict[Leg, Leg] = {}  # an output of each source

    def forget(self, leg: Leg) -> None:
        self.links.pop(leg, None)
        self._sounded.discard(leg)
        del self._tries[leg]

    def search(self, legs: Sequence[Leg], until: float, *, last: bool = False) -> None:
        """Take one round, on the audio before `until`. The legs are in order of their start."""
        self._round += 1
        self._until = until
        due = last or self._round % ROUNDS_APART == 0
        self._sounded.update(
            [leg for leg in legs if leg not in self._sounded and self._sound(leg) > STRAY_SOUND]
        )
        eager = legs if due else [leg for leg in legs if self._tries[leg] < EAGER_TRIES]
        if seeking := [leg for leg in eager if not self._keeps_its_source(leg)]:
            self._claimed = {link.source: output for output, link in self.links.items()}
            self._seek(legs, seeking)
        self._contours, self._lags = {}, {}

    def _keeps_its_source(self, leg: Leg) -> bool:
        """A call can be transferred, so a source has to go on sounding like its output."""
        if (link := self.links.get(leg)) is None:
            return False
        if self._sound(leg) < LEAST_SOUND:
            return True
        if (lag := self._lag(link.source, leg, likely=True)) is not None:
            self._link(leg, Link(link.source, lag, True))
        return lag is not None

    def _seek(self, legs: Sequence[Leg], seeking: Sequence[Leg]) -> None:
        by_call: defaultdict[Call | None, list[Leg]] = defaultdict(list)
        by_host: defaultdict[bytes, list[Leg]] = defaultdict(list)
        for leg in legs:
            by_host[leg.destination[0]].append(leg)
            if leg.call and len(by_call[leg.call]) < MOST_OF_A_CALL:
                by_call[leg.call].append(leg)
        alike: dict[Leg, list[int]] = {}
        for leg in (leg for leg in seeking if self._sound(leg) >= LEAST_SOUND):
            self._tries[leg] += 1
            candidates, similar = by_call[leg.call], []
            if not any(_is_signalled(each, leg) or _is_signalled(leg, each) for each in candidates):
                alike = alike or dict(
                    zip(legs, find_alike([*map(self._contour, legs)]), strict=True)
                )
                similar = [legs[index] for index in alike[leg][:MOST_TRIED]]
                candidates = [*candidates, *_started_before(by_host[leg.source[0]], leg), *similar]
            self._link_by_sound(leg, dict.fromkeys(candidates), similar)
        for leg in seeking:
            if leg not in self.links and (
                source := self._mirrored_source(leg)
                or self._unheard_source(leg, by_call[leg.call], by_host[leg.source[0]])
            ):
                self._link(leg, Link(source, 0.0, False))

    def _link(self, leg: Leg, link: Link) -> None:
        self.links[leg] = link
        self._claimed[link.source] = leg
        if link.heard:
            self._tries[leg] = EAGER_TRIES

    def _link_by_sound(self, leg: Leg, candidates: Iterable[Leg], similar: Sequence[Leg]) -> None:
        found = []
        for source in candidates:
            placed = _is_signalled(source, leg) or _is_routed(source, leg)
            if not self._may_feed(source, leg) or not (placed or self._may_lead(source, leg)):
                continue
            if (lag := self._lag(source, leg, likely=placed)) is None:
                continue
            of_one_call = leg.call is not None and source.call is leg.call
            if not placed and not self._is_relayed(source, leg, lag):
                continue
            if not (placed or of_one_call) and self._is_crowd(source, leg, similar):
                continue
            rank = not placed, source in self._claimed, abs(lag)
            found.append((rank, Link(source, lag, True)))
        if found:
            self._link(leg, min(found, key=lambda each: each[0])[1])

    def _is_crowd(self, source: Leg, leg: Leg, similar: Sequence[Leg]) -> bool:
        """Speech that many legs carry is an announcement or a load test, and proves nothing."""
        others = set(similar) - {source, self._reverse(source), self._reverse(leg)}
        lags = ((self._lag(each, leg), self._lag(leg, each)) for each in others)
        return sum(each != (None, None) for each in lags) >= CROWD

    def _may_feed(self, source: Leg, leg: Leg) -> bool:
        if source.source == leg.source or source.destination == leg.destination:
            return False
        hosts = source.source[0], source.destination[0]
        turns_back = hosts[0] != hosts[1] and hosts == (leg.destination[0], leg.source[0])
        if turns_back and not (self._reverse(source) or _is_signalled(source, leg)):
            return False  # a party may send from another port than it receives on
        return not _are_opposite(source, leg) and leg not in self._upstream(source)

    def _may_lead(self, source: Leg, leg: Leg) -> bool:
        """Two legs from one host, or to one host, are side by side, unless all are on that host."""
        if _is_routed(leg, source):
            return False
        if source.source[0] == source.destination[0] or leg.source[0] == leg.destination[0]:
            return True
        return source.source[0] != leg.source[0] and source.destination[0] != leg.destination[0]

    def _is_relayed(self, source: Leg, leg: Leg, lag: float) -> bool:
        """Judge two legs of which only the sound says that one is made of the other."""
        if not _follows(source, leg, lag) or lag > LONGEST_UNPLACED_LAG:
            return False
        if (back := self._reverse(leg)) is None:
            return True
        echo = self._lag(back, leg)
        if echo is not None and _follows(back, leg, echo) and echo < lag:
            return False
        # Of two calls that play the same recordings, one is the earlier in both directions.
        if (ahead := self._reverse(source)) is None:
            return True
        if back not in self._sounded:
            return leg.serial > source.serial and ahead.serial > back.serial
        if ahead not in self._sounded:
            return self._sound(back) >= LEAST_UNHEARD + lag
        again = self._lag(back, ahead, likely=True)
        return again is not None and _follows(back, ahead, again)

    def _mirrored_source(self, leg: Leg) -> Leg | None:
        """A relay that is heard to carry one direction of a call should carry the other."""
        back = self._reverse(leg)
        output = self._claimed.get(back) if back else None
        source = self._reverse(output) if output and self.links[output].heard else None
        if source is None or not self._may_feed(source, leg):
            return None
        has_own_sound = self._sound(leg) > self._sound(source) + LEAST_SOUND
        return None if has_own_sound else source

    def _unheard_source(
        self, leg: Leg, of_call: Sequence[Leg], into_host: Sequence[Leg]
    ) -> Leg | None:
        """Find what a silent leg should carry, by signalling or else by address and start."""
        if self._sound(leg) > STRAY_SOUND or leg.heard < self._until - LEAST_UNHEARD:
            return None
        sources = [each for each in of_call if _is_signalled(each, leg)]
        sources = sorted(sources, key=lambda each: each.receiver.order if each.receiver else 0)[:1]
        if not sources and leg not in self._sounded:
            near = _started_before(into_host, leg)
            sources = [each for each in near if self._may_feed(each, leg)]
            if any(self._reverse(each) in self._sounded for each in sources):
                return None  # that is another call, or the other direction would have been heard
            sources = [each for each in sources if each not in self._claimed]
        if len(sources) != 1 or not self._may_feed(sources[0], leg):
            return None
        since = self._until - leg.start
        return sources[0] if self._contour(sources[0]).sound_in(since) >= LEAST_UNHEARD else None

    def _reverse(self, leg: Leg) -> Leg | None:
        legs = self._flows.get((leg.destination, leg.source), {})
        return next((each for each in reversed(list(legs.values())) if each.is_audio), None)

    def _upstream(self, leg: Leg) -> Iterator[Leg]:
        for _ in range(MOST_OF_A_CALL):
            yield leg
            if leg not in self.links:
                return
            leg = self.links[leg].source

    def _lag(self, source: Leg, leg: Leg, *, likely: bool = False) -> float | None:
        """Return the seconds by which the leg follows the source, if it is the same speech."""
        if self._sound(leg) < LEAST_SOUND or not self._sound(source):
            return None
        if (source, leg) not in self._lags:
            self._lags[source, leg] = likeness(self._contour(source), self._contour(leg))
        correlation, lag = self._lags[source, leg]
        return lag if correlation >= (LIKELY_SAME_SPEECH if likely else SAME_SPEECH) else None

    def _sound(self, leg: Leg) -> float:
        return self._contour(leg).sound

    def _contour(self, leg: Leg) -> Contour:
        if leg not in self._contours:
            self._contours[leg] = leg.envelope.contour(self._until)
        return self._contours[leg]


def _follows(source: Leg, leg: Leg, lag: float) -> bool:
    return lag > SAME_TIME or (lag > -SAME_TIME and leg.serial > source.serial)


def _started_before(legs: Sequence[Leg], leg: Leg) -> Sequence[Leg]:
    """Return the last few of these that started just before the leg."""
    stop = bisect_right(legs, leg.start + SAME_TIME, key=lambda each: each.start)
    first = bisect_left(legs, leg.start - START_SECONDS, key=lambda each: each.start)
    return legs[max(first, stop - MOST_TRIED - 2) : stop]
