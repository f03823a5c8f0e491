"""Speech quality measures, live and from files.

Names load on first use, so that `sqmon.Tap` brings neither Numba nor SciPy into a sender.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqmon.errors import ScoringError as ScoringError

__version__ = "0.1.0"

_HOMES = {
    "ScoringError": "errors",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'sqmon' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"sqmon.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
