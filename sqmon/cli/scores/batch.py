"""Run jobs on all cores, and show a terminal what is taking time."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import replace

from numba.core import event

from sqmon.cli.scores.options import Options
from sqmon.cli.scores.pairing import Job
from sqmon.cli.scores.rows import Row
from sqmon.cli.scores.work import run_job

QUIET_SECONDS = 1.0


def run_jobs(jobs: Sequence[Job], options: Options, threads: int | None) -> list[Row]:
    """Return a row for each job, in order. The kernels release the GIL, so threads are enough."""
    threads = threads or _cores()
    options = replace(options, workers=max(1, threads // len(jobs)))
    pool = ThreadPoolExecutor(threads)
    try:
        with event.install_listener("numba:compile", _CompilationNotice()):
            futures = [pool.submit(run_job, job, options) for job in jobs]
            if sys.stderr.isatty() and wait(futures, QUIET_SECONDS).not_done:
                _show_progress(futures)
            return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _show_progress(futures: Sequence[Future[Row]]) -> None:
    from rich import progress
    from rich.console import Console

    columns = [progress.TextColumn("Scoring"), progress.BarColumn(), progress.TimeElapsedColumn()]
    if several := len(futures) > 1:
        columns += [progress.MofNCompleteColumn(), progress.TimeRemainingColumn()]
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=len(futures) if several else None)
        for _ in as_completed(futures):
            bar.advance(task)


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    due = True

    def on_start(self, _: object) -> None:
        if self.due and sys.stderr.isatty():
            self.due = False
            print("Compiling kernels for this machine. Later runs start at once.", file=sys.stderr)

    def on_end(self, _: object) -> None:
        pass
