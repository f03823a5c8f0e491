"""The daemon: puts the parts together, and handles signals and reloads."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Self

from sqmon.config import Config
from sqmon.daemon.fleet import Fleet
from sqmon.daemon.logs import configure_logging
from sqmon.daemon.source_set import SourceSet
from sqmon.daemon.warm_up import warm_up
from sqmon.daemon.workers import Workers
from sqmon.errors import SqmonError
from sqmon.export.board import Board, Vitals
from sqmon.export.clips import ClipRecorder
from sqmon.export.http import HttpServer
from sqmon.measures.table import DNSMOS_KEYS

log = logging.getLogger(__name__)

MOST_DEFAULT_WORKERS = 4  # more would mostly wait for the GIL
SLOW_START_SECONDS = 3.0
_RELOAD = getattr(signal, "SIGHUP", None)


class Daemon:
    """Entering returns once it is ready, or was told to stop. `reload` loads the config again."""

    def __init__(self, config: Config, reload: Callable[[], Config] | None = None) -> None:
        self.board = Board()
        self._config, self._reload = config, reload
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._workers = Workers(config.workers or min(cores or 1, MOST_DEFAULT_WORKERS))
        self._fleet = Fleet(config, self.board, self._workers)
        self._sources = SourceSet(config, self._fleet)
        self._signals: SimpleQueue[int] = SimpleQueue()  # its `put` is safe in a handler
        self._ready = self._stopping = self._reload_wanted = False
        self._config_ok = True
        self._warm: set[str] = set()
        self.board.vitals = self._vitals
        self.board.window_audio = self._fleet.window_audio

    @property
    def url(self) -> str:
        return self._http.url

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._catch_signals(stack)
            self._fleet.clips = ClipRecorder(self._config.clips) if self._config.clips else None
            stack.callback(self._fleet.close)
            self._http = HttpServer(self._config, self.board, self._fleet.clips)
            self._http.start()
            stack.callback(self._http.stop)
            if self._warm_up(self._config):
                gc.freeze()  # so that collections need not walk all that Numba has loaded
                gc.set_threshold(50_000)  # blocks come and go by the thousand, and make no cycles
                self._workers.start()
                stack.callback(self._workers.stop)
                self._sources.start()
                stack.callback(self._sources.stop)
                self._ready = True
                feeds = ", ".join(self._vitals().endpoints or self._sources.sources)
                log.info("ready: live page at %s/, audio from %s", self.url, feeds)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._ready = False
        self._cleanup.close()

    def wait(self, timeout: float | None = None) -> bool:
        """Serve reloads until told to stop, and return True, or return False at the timeout."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self._stopping and (left := deadline - time.monotonic()) > 0:
            if self._reload_wanted:
                self._reload_wanted = False
                self._try_reload()
            else:
                self._take_signal(min(left, 1.0))
        return self._stopping

    def _catch_signals(self, stack: ExitStack) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (signal.SIGTERM, signal.SIGINT, _RELOAD)):
                before = signal.signal(number, lambda number, _: self._signals.put(number))
                stack.callback(signal.signal, number, before)

    def _take_signal(self, timeout: float) -> None:
        with suppress(Empty):
            if self._signals.get(timeout=timeout) == _RELOAD and self._reload:
                self._reload_wanted = True
            else:
                self._stopping = True

    def _warm_up(self, config: Config) -> bool:
        """Get the config's kernels ready. Return False if told to stop meanwhile."""
        measures = {key for group in config.groups for key in group.settings.measures}
        if measures <= self._warm:
            return True
        if measures.intersection(DNSMOS_KEYS):
            from sqmon.measures.dnsmos import require

            require()
        done: Future[None] = Future()

        def compile_kernels() -> None:
            try:
                warm_up(measures)
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        # On a thread of its own, so that a signal need not wait for the compiler.
        threading.Thread(target=compile_kernels, name="warm-up", daemon=True).start()
        slow_at = time.monotonic() + SLOW_START_SECONDS
        while not (done.done() or self._stopping):
            self._take_signal(0.02)
            if time.monotonic() > slow_at:
                slow_at = float("inf")
                log.info("loading kernels: the first start compiles them, for up to a minute")
        if done.done():
            done.result()
            self._warm |= measures
        return not self._stopping

    def _try_reload(self) -> None:
        assert self._reload
        try:
            config = self._reload()
            if self._warm_up(config):
                self._apply(config)
        except SqmonError as error:
            self._config_ok = False
            log.error("reload failed, so the old config goes on: %s", " ".join(str(error).split()))
        else:
            self._config_ok = True
            log.info("config reloaded")

    def _apply(self, config: Config) -> None:
        old, old_clips = self._config, self._fleet.clips
        clips = old_clips
        if config.clips != old.clips:
            clips = ClipRecorder(config.clips) if config.clips else None
        with ExitStack() as undo:
            if clips and clips is not old_clips:
                undo.callback(clips.close)
            self._http.reload(config, clips)
            undo.callback(self._http.reload, old, old_clips)
            self._sources.reconfigure(config)
            undo.pop_all()
        self._config, self._fleet.clips = config, clips
        self._fleet.reconfigure(config)
        if old_clips and clips is not old_clips:
            old_clips.close()
        if config.log != old.log:
            configure_logging(config.log.format, config.log.level)
        if (config.listen, config.workers) != (old.listen, old.workers):
            log.warning("listen and workers change only when sqmon restarts")

    def _vitals(self) -> Vitals:
        sources, governor = self._sources.sources, self._workers.governor
        return Vitals(
            ready=self._ready,
            healthy=self._workers.healthy and all(source.alive for source in sources.values()),
            sources={name: source.up for name, source in sources.items()} if self._ready else {},
            lag_seconds=governor.lag,
            load_ratio=governor.load,
            step_stretch=governor.stretch,
            config_ok=self._config_ok,
            endpoints=tuple(
                endpoint
                for source in self._config.sources
                for endpoint in getattr(source, "bind", ())
            ),
        )
