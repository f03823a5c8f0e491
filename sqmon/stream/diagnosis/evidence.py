"""The measurements of a stream that several detectors share."""

import math
from collections.abc import Mapping

import numpy as np

from sqmon.dsp.cells import CELLS_PER_SECOND, cells_in
from sqmon.measures.measure import DECIBEL_LIMIT
from sqmon.stream.align.pairing import Tick
from sqmon.stream.diagnosis.bandwidth import BandwidthMeter
from sqmon.stream.diagnosis.enhancement import Enhancement, EnhancementMeter
from sqmon.stream.diagnosis.excerpt import Excerpt
from sqmon.stream.diagnosis.floors import FloorMeter
from sqmon.stream.diagnosis.levels import LevelMeter, Levels
from sqmon.stream.diagnosis.spectra import Spectra
from sqmon.stream.diagnosis.waveforms.meter import WaveformMeter
from sqmon.stream.status import Signal
from sqmon.wire import INPUT, PROCESSED, REFERENCE, PacketCounts, Role

SPEECH_FOR_A_LEVEL = cells_in(0.3)
NOISY_SNR_DB = (18.0, 22.0)
CLEAN_INPUT_SNR_DB = 30.0
ALL_LOST = 0.95
NO_ENHANCEMENT = Enhancement()


def decibels(power: float, against: float = 1.0) -> float:
    """NaN, which is a power not known yet, stays NaN and so passes no limit."""
    value = 10 * math.log10((power + 1e-30) / (against + 1e-30))
    return math.copysign(DECIBEL_LIMIT, value) if abs(value) > DECIBEL_LIMIT else value


def speech_power(levels: Levels) -> float:
    """The level without the noise under it, so that added noise does not read as gain."""
    power, lull = levels.power, levels.lull
    return power / 4 if lull > 0.75 * power else power - lull if lull > 0 else power  # or NaN


def snr_db(levels: Levels) -> float:
    return decibels(speech_power(levels), levels.floor)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


class Evidence:
    """Its rows are the lead, the output and perhaps the input.

    `source` is what the path was given: its input, or else the lead. It and the other figures are
    those of the last review. Where there is only the output, that is the lead too.
    """

    lead: Levels
    output: Levels
    source: Levels

    def __init__(self, rate: int, lead: Role, rtp: Mapping[Role, PacketCounts]) -> None:
        self.rate, self.rtp = rate, rtp
        self.roles = (lead, PROCESSED, INPUT)
        self.rows = 2
        self.has_source = lead is not PROCESSED
        self.is_enhancer = lead is INPUT
        self.has_output = False  # some of the recent speech came out, to find fault with
        self.speech = 0  # cells so far
        self.exact_speech = 0  # of those, the latest in a row whose waveform was kept
        self.new_dropouts = 0  # cells of the latest tick's speech with a dead output
        self.comparable = False  # both sides have the same speech, and enough for a level
        self.signals: dict[Role, Signal] = {}
        self.gain_db: float | None = None
        self.noise_reduction_db: float | None = None
        self.lost_speech_ratio: float | None = None
        self.enhancement = NO_ENHANCEMENT
        self.new_losses = 0  # cells of the latest tick's speech that an enhancer removed
        self._enhancer = EnhancementMeter()
        self.levels = LevelMeter(rate // CELLS_PER_SECOND)
        self.floors = FloorMeter()
        self.waveforms = WaveformMeter(rate)
        self.spectra = Spectra(rate)
        self.bandwidth = BandwidthMeter(self.spectra)
        self.excerpt = Excerpt(rate, self.roles)

    def observe(self, tick: Tick) -> None:
        if tick.speech:
            self.speech += tick.speech
            self.exact_speech = self.exact_speech + tick.speech if tick.exact else 0
        self.rows = len(tick.cells)
        self.is_enhancer = self.rows > 2 or self.roles[0] is INPUT
        if self.has_source:
            self.waveforms.observe(tick)
        self.spectra.observe(tick)
        self.bandwidth.observe(tick)
        self.excerpt.next_tick()
        kinds = np.empty(tick.count, np.int64)
        self.new_dropouts, gain = self.levels.observe(tick.cells, tick.dead, kinds)
        self.floors.observe(tick.cells, kinds, gain, spoken=tick.speech > 0)
        if self.is_enhancer:  # it may well remove soft speech with the noise, but not cut it
            self.new_losses, cut = self._enhancer.observe(tick.cells, tick.dead)
            self.new_dropouts = tick.speech if tick.dead else cut

    def speech_powers(self) -> tuple[float, float]:
        """Those of the source and of the output, without the noise under them."""
        if self.is_enhancer:
            return self.enhancement.speech_in, self.enhancement.speech_out
        return speech_power(self.source), speech_power(self.output)

    def gain(self) -> float:
        """The output's amplitude over the lead's, in recent speech."""
        lead, output = self._read_levels()[:2]
        return float(10 ** (decibels(speech_power(output), speech_power(lead)) / 20))

    def review(self, *, same_speech: bool) -> None:
        """Bring the figures up to date. Only the same speech on both sides can be compared."""
        self.floors.review()
        levels = self._read_levels()
        self.signals = {self.roles[row]: self._signal(row, of) for row, of in enumerate(levels)}
        self.lead, self.output, self.source = (
            levels[0],
            levels[1],
            levels[2 if self.rows > 2 else 0],
        )
        self.comparable = same_speech and self.source.speech_cells >= SPEECH_FOR_A_LEVEL
        self.gain_db = self.noise_reduction_db = self.lost_speech_ratio = None
        enhanced = self.enhancement = self._enhancer.read() if self.is_enhancer else NO_ENHANCEMENT
        all_lost = enhanced.lost_share > ALL_LOST
        self.has_output = not all_lost and self.levels.dropout_cells < self.output.speech_cells
        if self.comparable and self.has_source:
            before, after = self.speech_powers()
            if self.rows > 2:
                self.gain_db = decibels(speech_power(self.output), speech_power(self.lead))
            else:
                self.gain_db = _known(decibels(after, before))
            self.lost_speech_ratio = _known(enhanced.lost_share)
            if self.has_output:
                ratio = decibels(after, enhanced.noise_out) - decibels(before, enhanced.noise_in)
                self.noise_reduction_db = _known(ratio)

    def is_source_noisy(self, *, was: bool) -> bool:
        """An enhancer's input counts as noisy until it is known to be clean."""
        if self.is_enhancer:
            enhanced = self.enhancement
            return not decibels(enhanced.speech_in, enhanced.noise_in) > CLEAN_INPUT_SNR_DB
        return self.is_lead_noisy(was=was)

    def is_lead_noisy(self, *, was: bool) -> bool:
        # Soft speech can pass for a pause, so the quiet moments must be alike, as under noise.
        return (was or self.floors.is_steady) and snr_db(self.lead) < NOISY_SNR_DB[was]

    def _read_levels(self) -> list[Levels]:
        floors, lulls = self.floors.floors.tolist(), self.floors.in_talk.tolist()
        return [self.levels.levels(row, floors[row], lulls[row]) for row in range(self.rows)]

    def _signal(self, row: int, levels: Levels) -> Signal:
        floor = _known(decibels(levels.floor))
        if levels.speech_cells < SPEECH_FOR_A_LEVEL:
            return Signal(noise_floor_dbfs=floor)
        against = 0 if row == 1 and self.roles[0] is REFERENCE else None
        bandwidth = self.bandwidth.hertz(row, against)
        return Signal(decibels(levels.power), floor, bandwidth, levels.clipped_ratio)
