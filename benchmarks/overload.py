"""Real calls: three times as many as can be scored, and then a mass outage at full load."""

import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.daemon import FILL_SECONDS, capacities
from benchmarks.load import BLOCKS_PER_SECOND, Load, name
from benchmarks.recordings import real_calls
from benchmarks.running import Running, Scrape
from benchmarks.timing import Target, print_targets

SECONDS = 300
SETTLE_SECONDS = 60
# The clean calls, which are every fourth, but for the first hundred streams, which may be muted.
HEALTHY = r'load-(?!000)\d{3}(?:[02468][048]|[13579][26])"'
OUTAGE_SECONDS, OUTAGE_SHARE = 40, 0.9
WRONG_STATES = ("stalled", "no_output", "muted")
WORD_SECONDS = 0.5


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
    with (
        Running(config, cores=cores) as daemon,
        Load(daemon.endpoint, 3 * most, recordings=real_calls()) as load,
    ):
        began = time.monotonic()
        time.sleep(SETTLE_SECONDS)
        settled, sent = time.monotonic(), load.seconds
        while time.monotonic() - began < SECONDS:
            scrape = daemon.scrape()
            memory.append(daemon.megabytes())
            ages.append(max(scrape.values("score_age_seconds")))
            unscored.append(load.streams - len(scrape.values("pesq_mos")))
            lowest.append(min(scrape.values("pesq_mos", HEALTHY), default=0))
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
        Target("Lowest PESQ of a clean call", min(lowest), "", least=3.5),
        Target("Oldest score of any stream", max(ages), "s", 15),
        Target("A muted stream shows, at worst", max(mutes), "s", 5),
        Target("A scrape, at worst", max(scrapes), "s", 1),
        Target("Every window is scored again after", recovery, "s", 60),
    ]
    return print_targets(f"Three times the capacity of {cores} core(s), for five minutes", targets)


def _streams_in(scrape: Scrape, state: str) -> set[int]:
    pattern = rf'\nsqmon_stream_state{{[^\n]*"load-(\d+)"[^\n]*"{state}"[^\n]*}} 1'
    return {int(index) for index in re.findall(pattern, scrape.text)}


def _silent_at_first(load: Load) -> set[int]:
    """Those that were crossed as the other talker paused: with under a word, they are muted."""
    talks, sounds = np.array(load.crossed_talk).swapaxes(0, 1)
    heard, missing = (np.cumsum(talks & each, 0) / BLOCKS_PER_SECOND for each in (sounds, ~sounds))
    return set(np.flatnonzero(((heard < WORD_SECONDS) & (missing > WORD_SECONDS)).any(0)).tolist())


def outage(config: Path, cores: int, most: int) -> bool:
    """Nine calls in ten get another's audio at once, which sends each searching for its delay."""
    shown, wrong, muted_first, lag = {}, set(), set(), 0.0
    with (
        Running(config, cores=cores) as daemon,
        Load(daemon.endpoint, 0, most=most, recordings=real_calls()) as load,
    ):
        load.ramp_to(most)
        time.sleep(FILL_SECONDS)
        load.crossed, began = list(range(round(OUTAGE_SHARE * most))), time.monotonic()
        crossed = set(load.crossed)
        while (seconds := time.monotonic() - began) < OUTAGE_SECONDS:
            scrape = daemon.scrape()
            shown = dict.fromkeys(_streams_in(scrape, "unaligned"), seconds) | shown
            states = {state: _streams_in(scrape, state) for state in WRONG_STATES}
            muted_first |= states["muted"] - shown.keys()
            states["muted"] &= shown.keys()
            wrong.update(*states.values())
            lag = max(lag, scrape.total("lag_seconds"))
            time.sleep(1)
        load.crossed, began = [], time.monotonic()
        while _streams_in(daemon.scrape(), "unaligned") and time.monotonic() - began < 60:
            time.sleep(1)
        recovery = time.monotonic() - began
    silent = muted_first & _silent_at_first(load)
    wrong |= muted_first - silent
    times = [shown.get(index, float("inf")) for index in crossed]
    targets = [
        Target("Calls with the wrong audio", len(crossed)),
        Target("Of those, silent and so muted at first", len(silent)),
        Target("They show as unaligned, median", float(np.median(times)), "s"),
        Target("They show as unaligned, at worst", max(times), "s", 15),
        Target("Healthy calls that showed as unaligned", len(shown.keys() - crossed), "", 0),
        Target("Calls wrongly shown as stalled, no_output or muted", len(wrong), "", 0),
        Target("Lag, at worst", lag, "s"),
        Target("All are aligned again after", recovery, "s", 30),
    ]
    return print_targets(f"An outage among {most} calls on {cores} core(s)", targets)


def main() -> int:
    held = capacities()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "sqmon.yaml")
        config.write_text(f"limits: {{streams: {3 * max(held.values())}}}")
        verdicts = [trial(config, *each) for each in held.items() for trial in (endure, outage)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
