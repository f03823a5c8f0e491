"""The daemon on what it was not tuned for: other rates, faults, all measures, and each source."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import material, peers
from benchmarks.daemon import FILL_SECONDS, our_seconds, peer_seconds
from benchmarks.running import Running
from benchmarks.timing import Comparison, cpu_seconds, print_comparisons
from tests.sources.pulse import PulseServer
from tests.support import free_port

STREAMS = 40
SOURCE_SECONDS = 10
PEER = "peer monitor"


def _source_seconds(daemon: Running) -> float:
    """With one stream, the daemon's idle cost is most of this."""
    time.sleep(FILL_SECONDS)
    windows, cpu = daemon.scrape().total("windows_scored_total", "pesq"), daemon.cpu_seconds()
    time.sleep(SOURCE_SECONDS)
    cpu = daemon.cpu_seconds() - cpu
    return cpu / (daemon.scrape().total("windows_scored_total", "pesq") - windows)


def sources(folder: Path) -> Iterator[tuple[str, float]]:
    frames = (np.stack(material.pair(40), axis=1) * 32768).astype("<i2")
    with Running("--probe", "cat", zmq=False) as daemon:
        yield "probe", _source_seconds(daemon)
    with (
        PulseServer() as pulse,
        Running("--device", "pulse", zmq=False, env=pulse.env) as daemon,
        pulse.playing(frames),
    ):
        yield "device", _source_seconds(daemon)
    endpoint, pcm, config = f"tcp://127.0.0.1:{free_port()}", folder / "pcm", folder / "pcm.yaml"
    frames.tofile(pcm)
    source = f'name: pcm, type: zeromq_pcm, connect: "{endpoint}", rate: 16000, channels: 2'
    config.write_text(f"sources: [{{{source}}}]")
    command = ["ffmpeg", "-v", "error", "-re", "-f", "s16le", "-ar", "16000", "-ac", "2", "-i", pcm]
    with (
        Running(config, zmq=False) as daemon,
        subprocess.Popen(
            [*command, "-f", "s16le", f"zmq:{endpoint}"], stdin=subprocess.DEVNULL
        ) as sender,
    ):
        yield "zeromq_pcm", _source_seconds(daemon)
        sender.kill()


def _peer_seconds_for_all() -> float:
    pair = (*material.pair(8), 16000)
    newest = (*(x[-16000:] for x in pair[:2]), 16000)

    def the_rest() -> None:
        peers.score(("estoi", "si_sdr", "sdr"), *pair)
        peers.score(("fwsegsnr",), *newest)

    return peer_seconds() + min(cpu_seconds(the_rest) for _ in range(3))


def main() -> int:
    rows = []
    cases = [(8000, "opus"), (48000, "opus"), *((16000, c) for c in ("noisy", "lossy", "stepping"))]
    for rate, condition in cases:
        ours = our_seconds(STREAMS, rate=rate, condition=condition)
        work = f"{rate // 1000} kHz, {condition}"
        rows.append(Comparison(work, PEER, ours, peer_seconds(rate, condition)))
    ours = our_seconds(STREAMS, "--measures", "all")
    rows.append(Comparison("16 kHz, all measures", PEER, ours, _peer_seconds_for_all()))
    with tempfile.TemporaryDirectory() as folder:
        measured = list(sources(Path(folder)))
    theirs = peer_seconds()
    rows += [Comparison(f"One stream from {name}", PEER, ours, theirs) for name, ours in measured]
    return 0 if print_comparisons("Daemon, wide: CPU time per stream-second", rows) else 1


if __name__ == "__main__":
    sys.exit(main())
