"""Every call ends exactly once, however it ends."""

import time
from dataclasses import replace

import pytest

from sqmon.config import Limits, Shard, load_config
from sqmon.daemon.messages import Forgotten
from sqmon.daemon.scheduling import scheduler
from sqmon.stream.monitor import Monitor
from sqmon.wire import Block, Role, bucket
from tests.daemon.routing import call, routing
from tests.support import wait_for

CONFIG = load_config(measures="segsnr")


def reasons(router):
    return sorted((name, ended.end_reason) for name, ended in router.calls)


def test_shutdown_ends_open_calls_with_the_audio_that_still_waits(router, monkeypatch):
    monkeypatch.setattr(scheduler, "LAST_AUDIO_SECONDS", 200)
    router.deliver(call("over") + call("open", end=False))
    router.stop()
    assert reasons(router) == [("open", "shutdown"), ("over", "ended")]
    assert router.calls.of("open")[0].scores["segsnr"].mean > 33


def test_call_that_vanishes_is_forgotten_and_one_that_ended_is_not_told_again():
    config = replace(CONFIG, groups=(replace(CONFIG.groups[0], forget_after=1),))
    with routing(config) as router:
        router.start()
        router.deliver(call("over") + call("vanished", end=False))
        wait_for(lambda: len(router.calls) == 2 and not router.store.entries(), 200)
    assert reasons(router) == [("over", "ended"), ("vanished", "forgotten")]
    assert router.export_errors == 0


def test_resharding_ends_only_the_calls_that_move(router):
    router.start()
    names = {bucket(name) % 2: name for name in "abcd"}
    router.deliver([block for name in names.values() for block in call(name)[:40]])
    router.reconfigure(replace(CONFIG, shard=Shard(0, 2)))
    wait_for(lambda: router.calls and not router.store.entry(names[1]))
    assert reasons(router) == [(names[1], "forgotten")]


def test_error_restarts_only_its_stream_and_the_call_goes_on(router, monkeypatch, caplog):
    push, blocks = Monitor.push_in_stages, call("broken")
    poison = blocks[len(blocks) // 2][1]
    monkeypatch.setattr(
        Monitor, "push_in_stages", lambda m, b, *rest: 1 / 0 if b is poison else push(m, b, *rest)
    )
    router.deliver(blocks + call("calm"))
    router.start()
    wait_for(lambda: len(router.calls) == 2, 200)
    assert router.store.skipped["error"] == 1
    assert "'broken' starts afresh" in caplog.text
    assert router.schedulers.load().healthy
    (broken,), (calm,) = router.calls.of("broken"), router.calls.of("calm")
    assert broken.speech_seconds == pytest.approx(calm.speech_seconds, abs=2)


def test_call_whose_every_block_fails_still_ends_once(router, monkeypatch):
    monkeypatch.setattr(Monitor, "push_in_stages", lambda *_: 1 / 0)
    router.deliver(call("broken")[:3])
    router.stop()
    assert reasons(router) == [("broken", "shutdown")]
    assert router.calls[0][1].start == pytest.approx(time.time(), abs=200)


def test_exporter_that_fails_costs_no_worker_and_no_other_exporter(router, caplog):
    class Broken:
        observe = forget = property(lambda _: 1 / 0)

    router.exporters = (Broken(), *router.exporters)
    router.start()
    router.deliver(call("calm"))
    assert router.status("calm").scores["segsnr"] > 33
    assert router.export_errors > 0 and "made Broken fail" in caplog.text
    assert router.schedulers.load().healthy


def test_stream_that_sends_again_just_as_it_is_forgotten_keeps_its_place(router):
    before = time.monotonic()
    router.deliver(call("calm"))
    router.receive(Forgotten("calm", arrived=before))
    router.start()
    assert router.status("calm").scores["segsnr"] > 33


def test_live_call_takes_the_place_of_a_dead_one_and_a_reload_revives_none():
    config = replace(CONFIG, limits=Limits(streams=2))
    with routing(config) as router:
        router.start()
        router.deliver(call("over") + call("vanished")[:40])
        router.status("over"), router.status("vanished", "stalled")

        router.reconfigure(replace(load_config(measures="snr"), limits=config.limits))
        wait_for(lambda: all("snr" in e.group.settings.measures for e in router.store.entries()))
        assert sorted(entry.status.state for entry in router.store.entries()) == [
            "ended",
            "stalled",
        ]

        for name, gone in (("a", "over"), ("b", "vanished")):
            router.deliver([(name, Block(Role.REFERENCE, 8000, 0, bytes(40)))])
            wait_for(lambda gone=gone: not router.store.entry(gone))
        assert router.store.rejected["streams"] == 0
        router.deliver([("c", Block(Role.REFERENCE, 8000, 0, bytes(40)))])
        assert router.store.rejected["streams"] == 1
    expected = {"a": "shutdown", "b": "shutdown", "over": "ended", "vanished": "forgotten"}
    assert reasons(router) == list(expected.items())
