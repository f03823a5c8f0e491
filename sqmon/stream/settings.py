"""How one stream is scored."""

from dataclasses import dataclass
from typing import Literal

from sqmon.errors import ConfigError
from sqmon.measures.table import DEFAULT_KEYS, MEASURES, PesqMode, parse_keys

Pauses = Literal["skip", "keep"]
RANGES = {
    "window": (0.5, 120.0),
    "step": (0.1, 3600.0),
    "max_delay": (0.0, 10.0),
    "dnsmos_step": (1.0, 3600.0),
    "max_jump": (1.0, 86400.0),
}
CHOICES = {
    "pauses": ("skip", "keep"),
    "analysis_rate": (None, 8000, 16000),
    "pesq_mode": (None, "nb", "wb", "wb_c2"),
}


class SettingError(ConfigError):
    """`key` names the setting, so that a loader can point to its line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True, slots=True)
class MonitorSettings:
    """Times are in seconds. With `analysis_rate` or `pesq_mode` None, the reference decides."""

    window: float = 8.0
    step: float = 1.0
    max_delay: float = 1.0
    pauses: Pauses = "skip"
    measures: tuple[str, ...] = DEFAULT_KEYS
    analysis_rate: int | None = None
    pesq_mode: PesqMode | None = None
    remove_gain: bool = False
    dnsmos_step: float = 10.0
    max_jump: float = 3600.0  # the furthest forward jump in position that counts as loss

    def __post_init__(self) -> None:
        object.__setattr__(self, "measures", parse_keys(self.measures))
        for key, (low, high) in RANGES.items():
            if not low <= (value := getattr(self, key)) <= high:
                raise SettingError(key, f"{key} is {value:g} s, but must be {low:g} to {high:g} s.")
        for key, choices in CHOICES.items():
            if (value := getattr(self, key)) not in choices:
                allowed = " or ".join(str(choice) for choice in choices if choice)
                raise SettingError(key, f"{key} is {value!r}, but must be {allowed}.")
        for measure in (MEASURES[key] for key in self.measures):
            if self.window < measure.least_window:
                raise SettingError(
                    "window",
                    f"window is {self.window:g} s, but {measure.title} needs at least "
                    f"{measure.least_window:g} s.\n"
                    f'Lengthen the window, or remove "{measure.key}" from the measures.',
                )
        if self.analysis_rate == 8000 and self.pesq_mode not in (None, "nb"):
            raise SettingError(
                "pesq_mode",
                f"pesq_mode is {self.pesq_mode}, which needs 16 kHz, but analysis_rate is 8000.\n"
                "Use nb, or remove analysis_rate.",
            )
