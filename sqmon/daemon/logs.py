"""Log lines on standard error, as text or JSON, and a bound on how fast they come."""

import json
import logging
import threading
import time
from datetime import UTC, datetime


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if stream := getattr(record, "stream", None):
            line["stream"] = stream
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(format: str = "text", level: str = "info") -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_JsonFormatter() if format == "json" else text)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sqmon").setLevel(level.upper())
    logging.captureWarnings(True)


class Throttle:
    """Lets through `burst` lines at once, and then `per_second`."""

    def __init__(self, burst: int, per_second: float) -> None:
        self._burst, self._rate = burst, per_second
        self._tokens, self._at = float(burst), time.monotonic()
        self._held = 0
        self._lock = threading.Lock()

    def admit(self) -> str | None:
        """Return None to hold a line back, or else a note on those held back before it."""
        with self._lock:
            now = time.monotonic()
            self._tokens = min(self._tokens + (now - self._at) * self._rate, self._burst)
            self._at = now
            if self._tokens < 1:
                self._held += 1
                return None
            self._tokens -= 1
            held, self._held = self._held, 0
        return f" ({held} more lines of this kind were not logged)" if held else ""
