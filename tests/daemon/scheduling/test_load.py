"""The scheduler, its workers and their load policy, in this process."""

import threading
import time

import numpy as np

from sqmon.config import load_config
from sqmon.daemon.scheduling import policy
from sqmon.daemon.scheduling.inbox import Inbox
from sqmon.daemon.scheduling.live_stream import LiveStream
from sqmon.daemon.scheduling.policy import LoadPolicy
from sqmon.daemon.scheduling.workers import Outcome, Task, Workers
from sqmon.stream.events import CallEnded, WindowScored
from sqmon.stream.monitor import Monitor
from sqmon.wire import Block, Metadata, Role
from tests.daemon.routing import call
from tests.support import wait_for


def test_flooding_sender_loses_its_own_audio_and_nobody_elses(router, monkeypatch):
    monkeypatch.setattr(policy, "STREAM_QUEUE_BYTES", 2 << 20)
    router.deliver(call("flood", 10) + call("calm"))
    router.start()
    flood, calm = router.status("flood"), router.status("calm")
    assert router.store.rejected["overload"] > 1000
    assert flood.transport[Role.REFERENCE].lost_seconds > 200
    assert calm.transport[Role.REFERENCE].lost_seconds == 0
    assert min(flood.scores["segsnr"], calm.scores["segsnr"]) > 33


def test_sender_of_tiny_costly_messages_does_not_hold_the_only_worker(router):
    jumps = [Block(Role.REFERENCE, 192_000, n * 900_000, bytes(4)) for n in range(50_000)]
    router.deliver([("costly", block) for block in jumps] + call("calm"))
    router.start()
    assert router.status("calm").scores["segsnr"] > 33
    costly = wait_for(lambda: router.store.entry("costly")).status
    assert costly.transport[Role.REFERENCE].lost_seconds < 4.7 * 10_000


def test_stuck_worker_shows_in_lag_and_health_with_no_help_from_it(router, monkeypatch):
    freed = threading.Event()
    monkeypatch.setattr(policy, "STUCK_SECONDS", 1.2)
    monkeypatch.setattr(Monitor, "push_in_stages", lambda *_: freed.wait() and [])
    router.start()
    router.deliver(call("stuck")[:1])
    load = wait_for(lambda: not (load := router.schedulers.load()).healthy and load)
    assert load.lag > 1.2 and load.busy == 1
    router.stop()
    assert [ended.end_reason for ended in router.calls.of("stuck")] == ["shutdown"]
    freed.set()


def test_dead_worker_is_unhealthy():
    workers = Workers(LoadPolicy(1))
    workers.start()
    assert workers.load().healthy
    workers.wake([Task(lambda: 1 / 0)])
    wait_for(lambda: not workers.load().healthy)


def test_spare_workers_help_when_turns_wait_but_not_while_sampling(monkeypatch):
    monkeypatch.setattr(LoadPolicy, "review", lambda *_: None)
    load_policy, takers = LoadPolicy(3), []
    workers = Workers(load_policy)

    def turn():
        takers.append(threading.get_ident())
        time.sleep(0.03)
        return Outcome(0.0)

    workers.wake(Task(turn) for _ in range(20))
    load_policy.cores, load_policy.stretch = 1, 10
    workers.start()
    wait_for(lambda: len(takers) > 10)
    assert (len(set(takers)), workers.load().healthy) == (1, True)
    load_policy.stretch = 1
    wait_for(lambda: len(set(takers)) == 3)
    workers.stop()


def test_urgent_task_goes_first_and_none_takes_a_turn_unasked():
    workers, taken = Workers(LoadPolicy(1)), []

    def task(name, wait=None):
        return Task(lambda: taken.append(name) or Outcome(wait, urgent=name == "urgent"))

    tasks = [task("plain"), task("urgent")]
    workers.start()
    for count in (2, 4):
        workers.wake(tasks)
        wait_for(lambda count=count: len(taken) == count)
    workers.wake([task("timed", 0.1)])
    wait_for(lambda: len(taken) > 5)
    workers.stop()
    assert taken[:6] == ["plain", "urgent", "urgent", "plain", "timed", "timed"]


def test_paused_turns_go_on_together_and_do_not_wait_for_ever():
    workers, taken = Workers(LoadPolicy(1)), []

    def task(name):
        return Task(lambda: taken.append(name) or Outcome(None, paused=taken.count(name) == 1))

    workers.wake([task("a"), Task(lambda: Outcome(0.0)), task("b")])
    workers.start()
    wait_for(lambda: len(taken) == 4)
    workers.stop()
    assert sorted(taken) == ["a", "a", "b", "b"]


def test_call_that_is_ended_in_a_paused_turn_loses_no_window():
    group, results = load_config(measures="segsnr").groups[0], []
    stream = LiveStream("call", group, results.append, LoadPolicy(1), 0.0, checkpoints=False)
    for _, block in call("call"):
        stream.inbox.put(block, time.monotonic(), 1 << 30)
    while not stream.take_turn(time.monotonic())[0].paused:
        pass
    stream.finish("shutdown")
    kinds = [type(event) for result in results for event in result.events]
    assert WindowScored in kinds and kinds[-1] is CallEnded


def test_step_of_the_system_clock_stalls_no_stream(router, monkeypatch):
    real = time.time
    router.start()
    monkeypatch.setattr(time, "time", lambda: real() + 3600)
    router.deliver(call("calm"))
    assert time.time() - router.status("calm").scored_at < 200
    assert time.time() - wait_for(lambda: router.calls.of("calm"))[0].start < 200


def test_steps_stretch_under_lasting_lateness_only_and_recover():
    load_policy = LoadPolicy(workers=1)

    def second(waited, worked):
        load_policy.record(waited, worked, waited)
        load_policy.review(1.0, 0.0)
        return load_policy.stretch

    assert [second(2, 1), second(0, 0.5), second(0.3, 1), second(0.3, 1)] == [1, 1, 1, 1]
    assert [second(2, 1) for _ in range(4)] == [1, 2, 4, 8]
    assert (second(0.3, 1), load_policy.busy, load_policy.lag) == (8, 1, 0.3)
    assert [second(0, 0.4) for _ in range(4)] == [4, 2, 1, 1]


def test_input_that_came_with_the_other_roles_is_taken_first():
    inbox = Inbox()
    for position in (0, 10):
        for role in Role:
            inbox.put(Block.of(role, np.ones(10), 8000, position), 1.0, 1 << 20)
    assert [inbox.take()[1].role for _ in range(6)] == [2, 0, 1, 0, 1, 2]
    assert (inbox.size, bool(inbox)) == (0, False)


def second_of(second, **fields):
    return Block(Role.REFERENCE, 8000, 8000 * second, bytes(32_000), **fields)


def test_inbox_that_is_far_behind_keeps_its_newest_audio_and_the_labels():
    inbox, labelled = Inbox(), Metadata({"codec": "opus"})
    for second in range(5):
        inbox.put(second_of(second, metadata=None if second else labelled), second, 1 << 20)
    assert inbox.keep_newest(1.5) == 3
    assert [inbox.take()[1] for _ in range(2)] == [second_of(3, metadata=labelled), second_of(4)]


def test_full_inbox_keeps_the_end_and_the_metadata_of_what_it_refuses():
    inbox, aborted = Inbox(), Metadata(aborted=True)
    blocks = second_of(0), second_of(1, metadata=aborted), second_of(2), second_of(3, end=True)
    assert [inbox.put(block, 0.0, 20_000) for block in blocks] == [True, False, False, True]
    assert [inbox.take()[1] for _ in range(2)][1] == second_of(3, end=True, metadata=aborted)


def test_crowded_queues_still_take_seconds_of_each_stream(router, monkeypatch):
    monkeypatch.setattr(policy, "ALL_QUEUES_BYTES", 1000)
    for second in range(4):
        sides = Role.REFERENCE, Role.PROCESSED
        router.deliver([("a", Block(role, 16000, 16000 * second, bytes(32_000))) for role in sides])
        time.sleep(0.11)  # for the shares to be set anew
    assert router.store.rejected["overload"] == 0
    router.deliver([("a", Block(Role.REFERENCE, 16000, 64_000, bytes(500_000)))] * 2)
    assert router.store.rejected["overload"] == 1
