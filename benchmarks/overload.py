"""Three times the streams that the daemon can score, for five minutes, and then relief."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.daemon import capacities, our_seconds
from benchmarks.load import Load, name
from benchmarks.running import Running
from benchmarks.timing import Target, print_targets

SECONDS = 300
SETTLE_SECONDS = 60
NEVER_MUTED = "load-(?!000)"  # all but the first hundred streams


def _seconds_until_muted(daemon: Running, load: Load, index: int) -> float:
    began = time.monotonic()
    load.muted.append(index)
    while not daemon.scrape().total("stream_state", f'{name(index)}.*"muted"'):
        if time.monotonic() - began > 30:
            break
        time.sleep(0.25)
    seconds = time.monotonic() - began
    load.muted.clear()
    return seconds


def endure(config: Path, cores: int, most: int) -> bool:
    memory, ages, scrapes, stretches, mutes, unscored, lowest = [], [], [], [], [], [], []
    with Running(config, cores=cores) as daemon, Load(daemon.endpoint, 3 * most) as load:
        began = time.monotonic()
        time.sleep(SETTLE_SECONDS)
        settled, sent = time.monotonic(), load.seconds
        while time.monotonic() - began < SECONDS:
            scrape = daemon.scrape()
            memory.append(daemon.megabytes())
            ages.append(max(scrape.values("score_age_seconds")))
            unscored.append(load.streams - len(scrape.values("pesq_mos")))
            lowest.append(min(scrape.values("pesq_mos", NEVER_MUTED), default=0))
            scrapes.append(scrape.seconds)
            stretches.append(scrape.total("step_stretch_ratio"))
            time.sleep(5)
            if len(memory) % 10 == 0:
                mutes.append(_seconds_until_muted(daemon, load, len(memory)))
                time.sleep(10)
        # TCP holds the sender back if the daemon is slow to read, which would lighten the load.
        taken = (load.seconds - sent) / (load.streams * (time.monotonic() - settled))
        lost = scrape.total("lost_audio_seconds_total") / (2 * load.seconds)
        load.streams, began = most // 2, time.monotonic()
        while daemon.scrape().total("step_stretch_ratio") > 1 and time.monotonic() - began < 120:
            time.sleep(1)
        recovery = time.monotonic() - began
    quarter = len(memory) // 4
    growth = np.mean(memory[-quarter:]) / np.mean(memory[:quarter]) - 1
    targets = [
        Target("Streams sent", 3 * most),
        Target("Audio read, of all that was due", 100 * taken, "%", least=98),
        Target("Stretch of the dear measures' step, median", float(np.median(stretches)), "x"),
        Target("Audio dropped", 100 * lost, "%"),
        Target("Memory growth after the first minute", 100 * growth, "%", 5),
        Target("Streams without a PESQ score, at worst", max(unscored), "", 0),
        Target("Lowest PESQ of a healthy stream", min(lowest), "", least=3.5),
        Target("Oldest score of any stream", max(ages), "s", 15),
        Target("A muted stream shows, at worst", max(mutes), "s", 5),
        Target("A scrape, at worst", max(scrapes), "s", 1),
        Target("Every window is scored again after", recovery, "s", 60),
    ]
    return print_targets(f"Three times the capacity of {cores} core(s), for five minutes", targets)


def main() -> int:
    held = capacities(our_seconds(80))
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "sqmon.yaml")
        config.write_text(f"limits: {{streams: {3 * max(held.values())}}}")
        verdicts = [endure(config, cores, most) for cores, most in held.items()]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
