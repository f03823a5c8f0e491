"""Helpers that all tests share."""

import itertools
import os
import random
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("SQMON_SHARED", ROOT.parent / "shared"))
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 20
_PORTS = itertools.cycle(
    random.sample(range(12_000 + 1000 * _WORKER, 13_000 + 1000 * _WORKER), 1000)
)


def shared(*parts):
    """Return a path in the public test data beside the checkout, or skip the test."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"no test data at {path}")
    return path


def missing(what):
    """Skip for want of a program or package. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def program(*names):
    """Return the path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def package(name):
    try:
        return __import__(name, fromlist=["_"])
    except ImportError:
        return missing(name)


def free_port():
    """Until its server binds it, neither another test worker nor the kernel gives it away."""
    for port in _PORTS:
        with socket.socket() as listener, suppress(OSError):
            listener.bind(("127.0.0.1", port))
            return port


def wait_for(condition, timeout=30.0, what="the condition"):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} did not hold within {timeout} s"
        time.sleep(0.05)
    return value
