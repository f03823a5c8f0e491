"""The one table of measures, which feeds config, command line, metrics, page and dashboards.

It imports no kernel, so reading it is quick.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from importlib.util import find_spec
from typing import Literal

from sqmon.errors import ConfigError, SqmonError, suggest

PesqMode = Literal["nb", "wb", "wb_c2"]
DECIBEL_LIMIT = 100.0
GRADES = ((4.5, "excellent"), (3.5, "good"), (2.5, "fair"), (1.5, "poor"), (float("-inf"), "bad"))


class Needs(Enum):
    """What a measure compares the processed signal with."""

    REFERENCE = "reference"
    INPUT = "reference and input"
    NOTHING = "nothing"


@dataclass(frozen=True, slots=True)
class Measure:
    """`worst` and `best` bound the scale. A stream with a fault publishes `worst`."""

    key: str
    title: str
    unit: Literal["", "dB", "MOS"]
    worst: float
    best: float
    default: bool = False
    per_frame: bool = False
    needs: Needs = Needs.REFERENCE
    least_window: float = 0.5  # seconds

    @property
    def higher_is_better(self) -> bool:
        return self.best > self.worst

    @property
    def metric(self) -> str:
        """The metric's name without `sqmon_`."""
        return f"{self.key}_{self.unit.lower()}" if self.unit else self.key

    def clamp(self, value: float) -> float:
        """Bound a decibel value for metrics and reports."""
        return min(max(value, -DECIBEL_LIMIT), DECIBEL_LIMIT) if self.unit == "dB" else value


def _by_key(*measures: Measure) -> dict[str, Measure]:
    return {measure.key: measure for measure in measures}


MEASURES = _by_key(
    Measure("pesq", "PESQ", "MOS", 1, 4.65, default=True, least_window=4),
    Measure("stoi", "STOI", "", 0, 1, default=True, least_window=1),
    Measure("estoi", "ESTOI", "", 0, 1, least_window=1),
    Measure("snr", "SNR", "dB", -100, 100),
    Measure("segsnr", "segSNR", "dB", -10, 35, default=True, per_frame=True),
    Measure("fwsegsnr", "fwSegSNR", "dB", -10, 35, per_frame=True),
    Measure("llr", "LLR", "", 2, 0, default=True, per_frame=True),
    Measure("itakura_saito", "Itakura-Saito", "", 100, 0, default=True, per_frame=True),
    Measure("cepstral_distance", "Cepstral distance", "dB", 10, 0, default=True, per_frame=True),
    Measure("wss", "WSS", "", 150, 0, default=True, per_frame=True),
    Measure("si_sdr", "SI-SDR", "dB", -100, 100),
    Measure("sdr", "SDR", "dB", -100, 100),
    Measure("sir", "SIR", "dB", -100, 100, needs=Needs.INPUT),
    Measure("sar", "SAR", "dB", -100, 100, needs=Needs.INPUT),
    Measure("csig", "Csig", "MOS", 1, 5, least_window=4),
    Measure("cbak", "Cbak", "MOS", 1, 5, least_window=4),
    Measure("covl", "Covl", "MOS", 1, 5, least_window=4),
    Measure("dnsmos_sig", "DNSMOS SIG", "MOS", 1, 5, needs=Needs.NOTHING, least_window=4),
    Measure("dnsmos_bak", "DNSMOS BAK", "MOS", 1, 5, needs=Needs.NOTHING, least_window=4),
    Measure("dnsmos_ovrl", "DNSMOS OVRL", "MOS", 1, 5, needs=Needs.NOTHING, least_window=4),
)
# The processed signal's score less the input's, for streams that have all three roles.
IMPROVEMENTS = _by_key(
    Measure("pesq_improvement", "PESQ improvement", "MOS", -3.65, 3.65, needs=Needs.INPUT),
    Measure("stoi_improvement", "STOI improvement", "", -1, 1, needs=Needs.INPUT),
    Measure("si_sdr_improvement", "SI-SDR improvement", "dB", -100, 100, needs=Needs.INPUT),
)
SCORES = MEASURES | IMPROVEMENTS

DEFAULT_KEYS = tuple(key for key, measure in MEASURES.items() if measure.default)
DNSMOS_KEYS = tuple(key for key, measure in MEASURES.items() if measure.needs is Needs.NOTHING)
PESQ_KEYS = frozenset({"pesq", "csig", "cbak", "covl", "pesq_improvement"})  # all that run it
# DNSMOS is an extra and slow, so `all` leaves it out.
_SETS = {"all": tuple(key for key in MEASURES if key not in DNSMOS_KEYS), "dnsmos": DNSMOS_KEYS}


def parse_keys(names: str | Iterable[str]) -> tuple[str, ...]:
    """Turn names as people type them (`PESQ, si-sdr`, `all`, `dnsmos`) into keys in table order."""
    chosen: set[str] = set()
    for name in names.split(",") if isinstance(names, str) else names:
        key = name.strip().lower().replace("-", "_").replace(" ", "_")
        if key in _SETS or key in MEASURES:
            chosen.update(_SETS.get(key, (key,)))
        elif key:
            advice = suggest(key, [*MEASURES, *_SETS])
            raise ConfigError(f'"{name.strip()}" is not a measure. {advice}')
    if not chosen:
        raise ConfigError('no measure is named. Name at least one, or use "all".')
    return tuple(key for key in MEASURES if key in chosen)


def require_extras(keys: Iterable[str]) -> None:
    """Raise `SqmonError` unless what these measures need is installed."""
    if set(keys) & set(DNSMOS_KEYS) and not (find_spec("onnxruntime") and find_spec("speechmos")):
        raise SqmonError(
            'DNSMOS needs the "dnsmos" extra. In the sqmon checkout, run: pip install ".[dnsmos]"'
        )


def base_key(key: str) -> str:
    """Return the measure that an improvement is of, and any other key as it is."""
    return key.removesuffix("_improvement")


def grade(mos: float) -> str:
    """Name the nearest point of the five-point listening quality scale."""
    return next(name for least, name in GRADES if mos >= least)


def analysis_rate_for(reference_rate: int) -> int:
    return 8000 if reference_rate < 16000 else 16000


def default_pesq_mode(sample_rate: int) -> PesqMode:
    return "nb" if sample_rate == 8000 else "wb"
