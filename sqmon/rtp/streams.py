"""A capture as streams: one for each leg, scored against its source if it has one."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from sqmon.dsp.jit import brief_kernel
from sqmon.rtp.datagrams import Datagram, Datagrams
from sqmon.rtp.formats import PayloadFormat
from sqmon.rtp.legs import Leg
from sqmon.rtp.matching import Matcher
from sqmon.rtp.octets import Records
from sqmon.rtp.outlet import Outlet
from sqmon.rtp.playout import REORDER_SECONDS
from sqmon.rtp.sip import Signalling, parse_message
from sqmon.rtp.table import LegTable
from sqmon.wire import Block, Role

TICK = 0.5
SEARCH_TICKS = 2
HELD_SECONDS = 6.0  # for which a new leg waits for a source, so that it is scored from its start
IDLE_SECONDS = 30.0  # with no packet, after which a leg has ended
HOLD_SECONDS = 300.0  # the same, while signalling says that its call goes on
OVER_SECONDS = 0.8  # the same, once it is known to be over
OVERLAP = 0.2  # seconds for which a leg and the one that replaces it may both be sent
CLOCK_STEP_BACK = 2.0
DEFAULT_PREFIX = "rtp"
_CLOCK_START = 100.0

Blocks = Iterator[tuple[str, Block]]


class CaptureStreams:
    """`now` is the capture's clock, which never runs backwards. No block depends on another clock.

    `on_end` is told of each leg, with its stream's name, after that stream's last block.
    """

    def __init__(
        self,
        named: Mapping[int, PayloadFormat],
        skipped: Counter[str],
        on_end: Callable[[str, Leg], None],
        prefix: str = DEFAULT_PREFIX,
    ) -> None:
        self.now = _CLOCK_START
        self._on_end, self._prefix = on_end, prefix
        self._signalling = Signalling()
        self._table = LegTable(named, skipped, self._signalling.media, self._take_sip)
        self._matcher = Matcher(self._table.flows)
        self._outlets: dict[Leg, Outlet] = {}
        self._resumed: dict[Leg, float] = {}  # where a leg's next run starts
        self._ticks = 0
        self._offset = math.nan  # from the capture's times to `now`
        self._latest = self.now

    def read(self, batches: Iterable[Datagrams]) -> Blocks:
        """The times in the batches are changed to those of `now`."""
        backlog = self._table.backlog
        for rows, data in batches:
            start = timed = 0
            while start < len(rows):
                stop, self._offset, self._latest = _retime(
                    rows, timed, self._offset, self._latest, self.now + TICK
                )
                backlog.extend(rows[start:stop], data)
                if stop < len(rows):
                    yield from self._advance(self._latest)
                start, timed = stop, stop + 1
            if backlog.is_full:
                self._table.sort()

    def wait(self, seconds: float) -> Blocks:
        """Say that a live capture has had no packet for so long."""
        return self._advance(self._latest + seconds)

    def finish(self) -> Blocks:
        self._table.sort()
        legs = self._play(final=True)
        self._matcher.search([leg for leg in legs if leg.is_audio], self._latest, last=True)
        for leg in legs:
            yield from self._end(leg, expected=_is_over(leg))

    def _take_sip(self, datagram: Datagram) -> None:
        if message := parse_message(datagram.payload):
            self._signalling.take(message, datagram.flow, datagram.time)

    def _advance(self, time: float) -> Blocks:
        self._table.sort()
        while time >= self.now + TICK:
            self.now += TICK if self._table.legs else (time - self.now) // TICK * TICK
            self._ticks += 1
            yield from self._tick()

    def _play(self, *, final: bool = False) -> list[Leg]:
        legs = sorted(self._table.legs.values(), key=lambda leg: (leg.start, leg.serial))
        for leg in legs:
            leg.describe(self._signalling.media)
            leg.play() if final else leg.play(self.now)
        return legs

    def _tick(self) -> Blocks:
        now, legs = self.now, self._play()
        self._signalling.advance(now)
        if self._ticks % SEARCH_TICKS == 0:
            self._matcher.search([leg for leg in legs if leg.is_audio], now - REORDER_SECONDS)
        stopped = [leg for leg in legs if now - leg.heard >= OVER_SECONDS]
        heirs = self._hand_over(stopped) if stopped else set()
        for leg in legs:
            quiet = now - leg.heard
            if leg in heirs or (quiet >= OVER_SECONDS and _is_over(leg)):
                yield from self._end(leg, expected=True)
            elif quiet >= (HOLD_SECONDS if leg.call else IDLE_SECONDS):
                yield from self._end(leg, expected=False)
            else:
                yield from self._pump(leg)
        for leg in legs:
            leg.forget_old_audio(now)

    def _hand_over(self, stopped: Iterable[Leg]) -> set[Leg]:
        """Give the places of legs to those that took over from them. Return the ones replaced."""
        links = self._matcher.links
        newest = {link.source: leg for leg, link in links.items()}
        heirs = {}
        for leg in stopped:
            *_, last = self._table.flows[leg.flow].values()
            if _takes_over(last, leg):  # a new SSRC
                heirs[leg] = last
                if leg in links:
                    links.setdefault(last, links[leg])
        for output, link in links.items():
            if link.source in heirs:
                links[output] = link._replace(source=heirs[link.source])
        moved = {
            leg
            for leg in stopped
            if leg in links and _takes_over(newest.get(links[leg].source, leg), leg)
        }
        return moved | heirs.keys()

    def _pump(self, leg: Leg) -> Blocks:
        outlet, links = self._outlets.get(leg), self._matcher.links
        source = outlet.legs.get(Role.REFERENCE) if outlet else None
        if outlet and source and leg in links and links[leg].source is source:
            is_gone = not source.is_audio or outlet.is_orphaned(Role.REFERENCE, self.now)
            if is_gone:
                del links[leg]
        if outlet and (not leg.is_audio or (source and leg not in links)):
            yield from self._outlets.pop(leg).finish(expected=True)
            self._resumed[leg] = outlet.sent
        held = max(self.now, leg.playout.end) - leg.start < HELD_SECONDS
        if (outlet or leg in links or not held) and (outlet := self._outlet(leg)):
            yield from outlet.pump(self.now)

    def _outlet(self, leg: Leg) -> Outlet | None:
        if not leg.is_audio:
            self._resumed[leg] = self.now
            return None
        if (outlet := self._outlets.get(leg)) is None:
            start = self._resumed.pop(leg, leg.playout.begin)
            outlet = self._outlets[leg] = Outlet(self._name(leg), start, alone=True)
            outlet.follow(Role.PROCESSED, leg)
        if link := self._matcher.links.get(leg):
            outlet.follow(Role.REFERENCE, link.source)
            outlet.lag = max(link.lag, 0.0)
        return outlet

    def _end(self, leg: Leg, *, expected: bool) -> Blocks:
        leg.play()
        if outlet := self._outlet(leg) or self._outlets.get(leg):
            yield from outlet.finish(expected=expected or not leg.is_audio)
        self._outlets.pop(leg, None)
        self._resumed.pop(leg, None)
        self._matcher.forget(leg)
        self._table.remove(leg)
        self._on_end(self._name(leg), leg)

    def _name(self, leg: Leg) -> str:
        labels = leg.labels
        return "-".join((self._prefix, labels["source"], labels["destination"], labels["ssrc"]))


@brief_kernel
def _retime(
    rows: Records, start: int, offset: float, latest: float, until: float
) -> tuple[int, float, float]:
    """Stop at the first datagram from `until` on. Return its index, the offset and its time."""
    for index in range(start, len(rows)):
        time = rows[index].time + offset
        if not -CLOCK_STEP_BACK < time - latest <= HOLD_SECONDS:
            # It is the first, or the clock was set, or captures were joined.
            time = latest + (HOLD_SECONDS + 1 if time > latest else 0)
            offset = time - rows[index].time
        rows[index].time = latest = time
        if time >= until:
            return index, offset, latest
    return len(rows), offset, latest


def _is_over(leg: Leg) -> bool:
    return bool((leg.call and leg.call.ended) or (leg.receiver and leg.receiver.replaced))


def _takes_over(new: Leg, old: Leg) -> bool:
    return new is not old and new.is_audio and new.start > max(old.heard - OVERLAP, old.start)
