"""ZeroMQ endpoints as people type them."""

import re
from collections.abc import Iterable

from sqmon.errors import ConfigError
from sqmon.wire import DEFAULT_ENDPOINT

_TCP = re.compile(r"(?:tcp://)?(\*|[\w.-]+|\[[\w:.%]+\]):(\d{1,5})/?", re.ASCII | re.IGNORECASE)


def parse_endpoints(typed: str | Iterable[str], *, bind: bool) -> tuple[str, ...]:
    """Check endpoints, given as a list or with commas between, and return each once."""
    texts = typed.split(",") if isinstance(typed, str) else typed
    endpoints = tuple(dict.fromkeys(_parse(text.strip(), bind) for text in texts))
    if not endpoints:
        raise ConfigError(f"no endpoint is named. Give one like {DEFAULT_ENDPOINT}.")
    return endpoints


def _parse(text: str, bind: bool) -> str:
    if re.fullmatch(r"ipc://[^\0]+", text):
        return text
    match = _TCP.fullmatch(text)
    if not match or not 1 <= int(match[2]) <= 65535:
        raise ConfigError(
            f"{text!r} is not a ZeroMQ endpoint. Write it like {DEFAULT_ENDPOINT} or ipc:///PATH."
        )
    host = match[1]
    if host == "*" and not bind:
        raise ConfigError(f"cannot connect to {text!r}. Name the host in place of the *.")
    # libzmq resolves host names only when it connects.
    return f"tcp://{'127.0.0.1' if host == 'localhost' else host}:{int(match[2])}"
