"""Names what the path did to the speech. What its source already had is no impairment."""

import math
from collections.abc import Iterator, Sequence

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.cells import CELLS_PER_SECOND, cells_in
from sqmon.measures.table import DECIBEL_LIMIT
from sqmon.stream.bandwidth import BandwidthMeter
from sqmon.stream.levels import LevelMeter, Levels
from sqmon.stream.pairing import Stretch
from sqmon.stream.status import Impairment, ImpairmentChanged, Signal
from sqmon.wire import Role

TICKS_PER_REVIEW = 4
LEAST_SPEECH = cells_in(1)
SPEECH_TO_JUDGE = cells_in(2)
SPEECH_WITHOUT_PAUSE = cells_in(4)  # after which a noise floor is no longer waited for

# Each pair is the limit that raises an impairment, then the limit that keeps it raised.
DROPOUT_CELLS = (cells_in(0.04), cells_in(0.005))
CLIPPED_RATIO = (0.001, 0.0005)
CLIPPED_OVER_SOURCE = (4.0, 2.5)
FLAT_CREST_RATIO, CREST_RATIO = (0.88, 0.93), (0.78, 0.86)
ADDED_NOISE_SNR_DB = (28.0, 30.0)
FLOOR_RISE_DB = (4.0, 3.0)
BANDWIDTH_RATIO = (0.72, 0.8)
GAIN_DB = (5.5, 4.5)
NOISY_SNR_DB = (18.0, 20.0)
BYPASSED_REDUCTION_DB = (1.5, 2.5)


def _decibels(power: float) -> float:
    return min(max(10 * math.log10(power + 1e-30), -DECIBEL_LIMIT), DECIBEL_LIMIT)


def _floor(levels: Levels) -> float:
    return 0.0 if math.isnan(levels.floor) else levels.floor


def _speech_power(levels: Levels) -> float:
    """The level without the noise under it, so that added noise does not read as gain."""
    return max(levels.power - _floor(levels), levels.power / 4) + 1e-20


def _snr_db(levels: Levels) -> float:
    return _decibels(_speech_power(levels) / (_floor(levels) + 1e-30))


def _is_clean(levels: Levels) -> bool:
    if math.isnan(levels.floor):
        return levels.speech_cells >= SPEECH_WITHOUT_PAUSE
    return _snr_db(levels) >= NOISY_SNR_DB[1]


class Diagnosis:
    def __init__(self, rate: int, lead: Role, impairments: dict[Impairment, bool]) -> None:
        self.signals: dict[Role, Signal] = {}
        self.gain_db: float | None = None
        self.noise_reduction_db: float | None = None
        self.impairments = impairments
        self._roles = (lead, Role.PROCESSED, Role.INPUT)
        self._levels = LevelMeter(rate // CELLS_PER_SECOND)
        self._bandwidth = BandwidthMeter(rate)
        self._ticks = 0
        self._rows = 2

    def observe(self, stretch: Stretch) -> int:
        """Return how many of the stretch's cells of speech had a dead output."""
        self._ticks += 1
        self._rows = len(stretch.cells)
        return self._levels.observe(stretch.cells, stretch.dead)

    def observe_talk(self, rows: Sequence[Float32Array]) -> None:
        self._bandwidth.observe(rows)

    def gain(self) -> float:
        """The output's amplitude over the lead's, in recent speech."""
        lead, output = self._levels.levels(0), self._levels.levels(1)
        return math.sqrt(_speech_power(output) / _speech_power(lead))

    @property
    def review_due(self) -> bool:
        return self._ticks % TICKS_PER_REVIEW == 0

    def review(self, *, same_speech: bool) -> Iterator[ImpairmentChanged]:
        """Bring the figures up to date. Only the same speech on both sides can be compared."""
        levels = [self._levels.levels(row) for row in range(self._rows)]
        self.signals = {self._roles[row]: self._signal(row, of) for row, of in enumerate(levels)}
        lead, output, source = levels[0], levels[1], levels[2 if len(levels) > 2 else 0]
        is_enhancer = Role.INPUT in self.signals
        known = same_speech and min(lead.speech_cells, source.speech_cells) >= LEAST_SPEECH
        self.gain_db = _decibels(_speech_power(output) / _speech_power(lead)) if known else None
        self.noise_reduction_db = None
        if known and is_enhancer and source.floor > 0 and output.floor >= 0:
            self.noise_reduction_db = _decibels(source.floor / (output.floor + 1e-30))
        if same_speech and lead.speech_cells < SPEECH_TO_JUDGE:
            return
        found = self._judge(lead, output, source, is_enhancer) if known else {}
        changed = {k: v for k, was in self.impairments.items() if (v := found.get(k, False)) != was}
        if changed:
            self.impairments = self.impairments | changed
            yield from (ImpairmentChanged(kind, present) for kind, present in changed.items())

    def _signal(self, row: int, levels: Levels) -> Signal:
        floor = None if math.isnan(levels.floor) else _decibels(levels.floor)
        if levels.speech_cells < LEAST_SPEECH:
            return Signal(noise_floor_dbfs=floor)
        against = 0 if row == 1 and self._roles[0] is Role.REFERENCE else None
        clipped = levels.clipped_cells / levels.speech_cells
        return Signal(_decibels(levels.power), floor, self._bandwidth.hertz(row, against), clipped)

    def _judge(
        self, lead: Levels, output: Levels, source: Levels, is_enhancer: bool
    ) -> dict[Impairment, bool]:
        """`source` is what the path was given: its input, or else the reference."""
        raised = self.impairments
        found = {
            Impairment.DROPOUTS: output.dropout_cells >= DROPOUT_CELLS[raised[Impairment.DROPOUTS]]
        }
        gain_db = _decibels(_speech_power(output) / _speech_power(source))
        found[Impairment.LEVEL] = abs(gain_db) >= GAIN_DB[raised[Impairment.LEVEL]]
        if self._roles[0] is Role.REFERENCE:
            limit = NOISY_SNR_DB[raised[Impairment.NOISY_REFERENCE]]
            found[Impairment.NOISY_REFERENCE] = _snr_db(lead) < limit
        if output.dropout_cells > output.speech_cells / 2:
            return found  # there is no output to find fault with

        on = raised[Impairment.NOISE]
        snr_db = _decibels(_speech_power(lead) / (self._levels.output_floor_at_unit_gain() + 1e-30))
        worse = output.floor > 0 and _snr_db(source) - snr_db > FLOOR_RISE_DB[on]
        found[Impairment.NOISE] = worse and snr_db < ADDED_NOISE_SNR_DB[on]

        # Removing a noisy lead's hiss narrows the band, but not that of the speech.
        widths = {role: signal.bandwidth_hertz for role, signal in self.signals.items()}
        width = widths.pop(Role.PROCESSED)
        if width and all(widths.values()) and _is_clean(lead):
            limit = BANDWIDTH_RATIO[raised[Impairment.BAND_LIMITED]]
            found[Impairment.BAND_LIMITED] = width < limit * min(filter(None, widths.values()))

        # A smooth voice has flat tops too, and a codec can hide them; but clipping costs crest.
        on = raised[Impairment.CLIPPING]
        least = CLIPPED_OVER_SOURCE[on] * source.clipped_cells / source.speech_cells
        flat = output.clipped_cells / output.speech_cells > max(CLIPPED_RATIO[on], least)
        if flat or not found.get(Impairment.BAND_LIMITED):
            crest = max(self._levels.crest_ratio(row) for row in range(0, self._rows, 2))
            found[Impairment.CLIPPING] = crest < (FLAT_CREST_RATIO if flat else CREST_RATIO)[on]

        if is_enhancer:
            on = raised[Impairment.BYPASSED]
            cleaner = _snr_db(output) - _snr_db(source) > BYPASSED_REDUCTION_DB[on]
            found[Impairment.BYPASSED] = _snr_db(source) < NOISY_SNR_DB[on] and not cleaner
        return found
