"""Speech that a receiver makes up for lost packets: seen in the waveform, or in RTP's counts."""

from typing import Self

from sqmon.dsp.cells import cells_in
from sqmon.stream.align.pairing import Tick
from sqmon.stream.diagnosis.detector import Detector
from sqmon.stream.diagnosis.evidence import Evidence
from sqmon.stream.diagnosis.tally import Tally
from sqmon.stream.diagnosis.waveforms.meter import NOTHING
from sqmon.wire import PROCESSED, REFERENCE, PacketCounts

SPAN = cells_in(12)  # of speech
STRETCHES = (3, 1)
SURE_CELLS = (cells_in(0.04), cells_in(0.02))
OUTAGE_CELLS = cells_in(0.1)  # for which two stretches are enough

PACKET_SPAN = 750
LOST_PACKETS, LOST_SHARE = (6, 3), (0.02, 0.01)
PACKET_CELLS = (cells_in(0.02), cells_in(0.06))


class PacketLoss:
    """The output's recent loss, from running totals."""

    def __init__(self) -> None:
        self.due = 0
        self.lost = Tally(PACKET_SPAN)
        self._arrived = self._lost = self._speech = 0

    def observe(self, counts: PacketCounts, speech: int) -> int:
        """Return how many cells the newly lost packets held."""
        if counts.packets < self._arrived:  # the sender counts afresh
            self._arrived = self._lost = 0
        lost = max(counts.lost - self._lost, counts.concealed - self._lost, 0)
        due = counts.packets - self._arrived + lost
        self._arrived, self._lost = counts.packets, self._lost + lost
        self.due, self._speech = self.due + due, self._speech + speech
        # Counts that began long before stand for the span only by their share.
        self.lost.add(self.due, lost if due <= PACKET_SPAN else lost * PACKET_SPAN // due)
        # A sender may send nothing in pauses, so only speech tells how long a packet is.
        packet = min(max(self._speech / max(self.due, 1), PACKET_CELLS[0]), PACKET_CELLS[1])
        return round(lost * packet)


class Concealment(Detector):
    meaning = "short stretches of the speech are made up, as after packet loss"
    explains = ("dropouts", "noise")
    needs_source = needs_speech = False

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._stretches, self._sure = Tally(SPAN), Tally(SPAN)
        self._silent = Tally(2 * SPAN)
        self._packets = PacketLoss()
        self._seen = self._counted = 0  # cells, by the waveform and by packets

    def inherit(self, earlier: Self) -> None:
        super().inherit(earlier)
        self._packets, self._seen, self._counted = earlier._packets, earlier._seen, earlier._counted

    def observe(self, tick: Tick) -> int:
        evidence, found = self.evidence, self.evidence.waveforms.found
        if found is NOTHING and not evidence.rtp:
            return 0
        before = max(self._seen, self._counted)
        # An enhancer rightly changes the waveform wherever its input's noise was the louder.
        if found is not NOTHING and evidence.roles[0] is REFERENCE and evidence.rows == 2:
            self._stretches.add(evidence.speech, found.made_up)
            self._sure.add(evidence.speech, found.sure_cells)
            self._silent.add(evidence.speech, found.silent_cells)
            self._seen += found.made_up_cells
            if found.coarser and not self.raised:
                self._stretches.take(evidence.speech)
                self._sure.take(evidence.speech)
            if self.raised:  # then these are outages in which the concealer faded out
                self._seen += self._silent.take(evidence.speech)
        if counts := evidence.rtp.get(PROCESSED):
            if REFERENCE in evidence.rtp:  # only `concealed` leaves out loss that is passed on
                counts = counts._replace(lost=0)
            self._counted += self._packets.observe(counts, tick.speech)
        return max(self._seen, self._counted) - before

    def judge(self) -> bool:
        packets, now = self._packets, self.evidence.speech
        least = self.limit(LOST_SHARE) * min(packets.due, PACKET_SPAN)
        if packets.lost.total(packets.due) >= max(self.limit(LOST_PACKETS), least):
            return True
        sure = self._sure.total(now)
        stretches = self._stretches.total(now) + (sure >= OUTAGE_CELLS)
        return stretches >= self.limit(STRETCHES) and sure >= self.limit(SURE_CELLS)
