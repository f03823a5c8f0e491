"""Asking PortAudio which devices there are, without waiting on a frozen sound server."""

import json
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from sqmon.errors import SqmonError
from sqmon.sources import soundcard

# -P keeps the working folder, where anything might lie, out of the import path.
SOUNDCARD_COMMAND = (sys.executable, "-P", "-m", soundcard.__name__)


class PortAudioFault(SqmonError):
    """PortAudio is installed, but gives no answer now."""


def list_devices(timeout: float = 10.0) -> list[dict[str, Any]]:
    """Return sounddevice's description of each device, with the name of its `api`."""
    try:
        done = subprocess.run([*SOUNDCARD_COMMAND, "list"], capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise PortAudioFault("PortAudio does not answer. Is the sound server frozen?") from None
    if done.returncode == soundcard.NO_PORTAUDIO:
        raise SqmonError(
            "sound devices need the PortAudio library. Install it with "
            "`sudo apt install libportaudio2` (Debian, Ubuntu) or `sudo dnf install portaudio`."
        )
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise PortAudioFault(f"PortAudio cannot start: {last_line}")
    devices: list[dict[str, Any]] = json.loads(done.stdout)
    return devices


@cache
def require_portaudio() -> None:
    with suppress(PortAudioFault):  # that may pass, and the source will show as down till then
        list_devices(timeout=2.0)
