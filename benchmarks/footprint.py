"""Memory, the cost of a scrape and of a tap, and start-up times."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

import sqmon
from benchmarks import material, recordings
from benchmarks.load import Load
from benchmarks.running import CORES, Running
from benchmarks.timing import Target, print_targets
from sqmon.daemon.scheduling.policy import STREAMS_PER_PROCESS
from tests.daemon.bare_sender import BareSender, message

FILL_SECONDS = 14  # of audio, by which every buffer has been used
STREAM_SECONDS_PER_SECOND = 150  # a pace that two cores keep with every window scored


def memory_and_scrape(streams: int) -> list[Target]:
    speed = min(STREAM_SECONDS_PER_SECOND / streams, 4)
    with Running() as daemon:
        at_rest = daemon.megabytes()
        with Load(daemon.endpoint, streams, speed=speed):
            time.sleep((FILL_SECONDS + 3) / speed)
            each = (daemon.megabytes() - at_rest) / streams
        targets = [Target(f"Memory per stream, {streams} streams", each, "MB", 3)]
        if streams == 10:
            targets.insert(0, Target("Memory at rest", at_rest, "MB", 350))
        if streams == 500:
            time.sleep(1)  # the streams keep their scores until they stall, 5 s from their end
            before = daemon.cpu_seconds()
            scrapes = [daemon.scrape() for _ in range(8)]
            cost = (daemon.cpu_seconds() - before) / len(scrapes)
            if len(scrapes[-1].values("pesq_mos")) != streams:
                raise SystemExit("the scrape did not hold every stream's scores")
            targets.append(Target("A scrape of 500 streams, CPU", cost * 1000, "ms", 150))
    return targets


def memory_of_real_calls(streams: int = 80) -> Target:
    with Running(cores=1) as daemon:
        at_rest = daemon.megabytes()
        with Load(daemon.endpoint, streams, recordings=recordings.real_calls()):
            time.sleep(3 * FILL_SECONDS)
            each = (daemon.megabytes() - at_rest) / streams
    return Target(f"Memory per stream, {streams} real calls", each, "MB", 3)


def further_process() -> Target:
    with Running() as daemon, Load(daemon.endpoint, STREAMS_PER_PROCESS + 1):
        time.sleep(FILL_SECONDS)
        (megabytes,) = daemon.scorer_megabytes()
    return Target("A further process, with one stream", megabytes, "MB")


def _median_microseconds(send: Callable[..., object], blocks: np.ndarray, pause: float) -> float:
    seconds = []
    for reference, processed in blocks:
        began = time.perf_counter()
        send(reference, processed)
        seconds.append(time.perf_counter() - began)
        if pause:
            time.sleep(pause)
    return float(np.median(seconds)) * 1e6


def tap_send() -> list[Target]:
    """After a sleep, cold caches and waking ZeroMQ's thread cost more than the call's own work."""
    blocks = np.stack(material.pair(4), dtype=np.float32).reshape(2, -1, 320).swapaxes(0, 1)
    with (
        Running() as daemon,
        sqmon.Tap("tap", sample_rate=16000, endpoint=daemon.endpoint) as tap,
        BareSender(daemon.endpoint) as bare,
    ):
        time.sleep(1)
        busy, paced = (_median_microseconds(tap.send, blocks, pause) for pause in (0, 0.02))
        time.sleep(3)  # totals are published once in a second or so
        if daemon.scrape().total("received_audio_seconds_total") < 15.9:
            raise SystemExit("the tap's audio did not arrive")
        frames = [message("bare", role, block) for role, block in enumerate(blocks[0])]
        floor = _median_microseconds(lambda *_: bare.send(frames), blocks, 0.02)
    return [
        Target("Tap.send of a 20 ms pair, back to back", busy, "µs", 30),
        Target("The same, after a 20 ms sleep", paced, "µs"),
        Target("Bare pyzmq with ready messages, after a 20 ms sleep", floor, "µs"),
    ]


def _command_seconds(*arguments: object) -> float:
    began = time.monotonic()
    command = [sys.executable, "-m", "sqmon", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began


def _seconds_to_ready(**options: object) -> float:
    began = time.monotonic()
    with Running(**options):
        return time.monotonic() - began


def start_up(folder: Path) -> list[Target]:
    files = folder / "reference.wav", folder / "processed.wav"
    for file, samples in zip(files, material.pair(8), strict=True):
        soundfile.write(file, samples, 16000)
    cold = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return [
        Target("sqmon --help", min(_command_seconds("--help") for _ in range(3)), "s", 0.3),
        Target(
            "sqmon score, 8 s", min(_command_seconds("score", *files) for _ in range(4)), "s", 1.5
        ),
        Target("Daemon ready", min(_seconds_to_ready() for _ in range(3)), "s", 2),
        Target("Daemon ready, first compilation", _seconds_to_ready(env=cold), "s", 45),
    ]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        targets = [*start_up(Path(folder)), *tap_send(), memory_of_real_calls()]
    if len(CORES) > 1:
        targets.append(further_process())
    for streams in (10, 100, 500, 1000):
        targets += memory_and_scrape(streams)
    return 0 if print_targets("Start-up, memory and other costs", targets) else 1


if __name__ == "__main__":
    sys.exit(main())
