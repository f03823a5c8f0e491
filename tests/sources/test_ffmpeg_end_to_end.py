"""Real ffmpeg as a probe, a sender and an RTP receiver, around one real daemon."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil
import pytest
import soundfile
import yaml

from sqmon.speech import bundled_speech
from tests.daemon_process import DaemonProcess
from tests.sources.recorder import free_endpoint, write_config
from tests.support import ROOT, free_port, program, wait_for

FFMPEG = "ffmpeg -nostdin -v error"


def example(name):
    return yaml.safe_load((ROOT / "configs" / name).read_text())["sources"][0]


@contextmanager
def background(script, folder):
    process = subprocess.Popen(script, shell=True, cwd=folder, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def rtp_stream(folder, endpoint):
    """Scripts that carry speech over RTP, and pipe both ends into `sqmon send`."""
    send = f"{sys.executable} -m sqmon send - --stream rtp --zmq {endpoint}"
    port = free_port() & ~1
    (folder / "call.sdp").write_text(f"v=0\nc=IN IP4 127.0.0.1\nm=audio {port} RTP/AVP 0\n")
    receive = f"{FFMPEG} -protocol_whitelist file,udp,rtp -localaddr 127.0.0.1 -probesize 32"
    yield f"{receive} -i call.sdp -f s16le - | {send} --role processed --rate 8000"
    rtp = f"-c:a pcm_mulaw -ar 8000 -f rtp -sdp_file /dev/null rtp://127.0.0.1:{port}"
    play = f"{FFMPEG} -re -stream_loop -1 -i speech.wav {rtp}?localaddr=127.0.0.1"
    yield f"{play} -ar 8000 -f wav - | {send} --role reference"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    program("ffmpeg")
    folder, speech, pcm = tmp_path_factory.mktemp("ffmpeg"), bundled_speech(), free_endpoint()
    soundfile.write(folder / "speech.wav", speech, 16000)
    soundfile.write(folder / "pair.wav", np.stack([speech, np.roll(speech, 800) / 2], 1), 16000)
    sources = [
        example("probe.yaml"),
        example("enhancer.yaml"),
        example("ffmpeg-zmq.yaml") | {"connect": pcm},
        {"name": "bypassed", "type": "probe", "command": "cat", "noise": {"snr": 10}},
        {"name": "crashing", "type": "probe", "command": "sh -c 'echo out of order >&2'"},
    ]
    config = write_config(folder, sources, defaults={"measures": ["pesq", "stoi"]})
    with DaemonProcess(config) as daemon, ExitStack() as stack:
        to_zmq = f"{FFMPEG} -re -stream_loop -1 -i pair.wav -f s16le zmq:{pcm}"
        for script in (to_zmq, *rtp_stream(folder, daemon.endpoint)):
            stack.enter_context(background(script, folder))
        yield daemon
    assert "Traceback" not in daemon.log()


def measured(daemon, name, stream, **labels):
    found = wait_for(lambda: daemon.samples(name, stream=stream, **labels), 60, f"{name} {stream}")
    return found[0].value


def test_opus_round_trip_is_scored(daemon):
    assert 4.0 < measured(daemon, "sqmon_pesq_mos", "opus-24k") < 4.6
    assert measured(daemon, "sqmon_stoi", "opus-24k") > 0.98


def test_ffmpeg_zmq_output_is_scored(daemon):
    assert measured(daemon, "sqmon_stoi", "ffmpeg") > 0.99
    assert measured(daemon, "sqmon_delay_seconds", "ffmpeg") == pytest.approx(0.05, abs=1e-4)
    assert measured(daemon, "sqmon_gain_db", "ffmpeg") == pytest.approx(-6.02, abs=0.1)
    assert daemon.value("sqmon_source_up", source="ffmpeg") == 1


def test_rtp_call_piped_into_send_is_scored(daemon):
    assert measured(daemon, "sqmon_pesq_mos", "rtp", mode="nb") > 4.0


def test_working_denoiser_is_told_from_a_bypassed_one(daemon):
    assert measured(daemon, "sqmon_noise_reduction_db", "denoiser") > 6
    assert abs(measured(daemon, "sqmon_noise_reduction_db", "bypassed")) < 1
    wait_for(lambda: daemon.value("sqmon_impairment", stream="bypassed", kind="bypassed"))
    assert daemon.value("sqmon_impairment", stream="denoiser", kind="bypassed") == 0
    assert measured(daemon, "sqmon_pesq_improvement_mos", "denoiser") > 0.1
    assert measured(daemon, "sqmon_pesq_improvement_mos", "bypassed") == pytest.approx(0, abs=0.01)


def test_command_that_never_works_pages(daemon):
    wait_for(lambda: daemon.state("crashing") == "no_output")
    assert daemon.value("sqmon_pesq_mos", stream="crashing") == 1
    assert daemon.value("sqmon_source_up", source="crashing") == 0
    assert "out of order" in daemon.log()


def test_killed_and_frozen_commands_show_within_6_s_and_recover(daemon):
    faults = {"opus-24k": ("libopus", signal.SIGKILL), "denoiser": ("afftdn", signal.SIGSTOP)}
    for source in faults:
        wait_for(lambda source=source: daemon.value("sqmon_source_up", source=source))
    heard = measured(daemon, "sqmon_speech_seconds_total", "ffmpeg")
    for process in psutil.Process(daemon.process.pid).children(recursive=True):
        for word, number in faults.values():
            try:
                if process.name() == "ffmpeg" and word in " ".join(process.cmdline()):
                    process.send_signal(number)
            except psutil.NoSuchProcess:
                pass
    struck = time.monotonic()
    for source in faults:
        wait_for(lambda source=source: daemon.value("sqmon_source_up", source=source) == 0, 6)
    assert time.monotonic() - struck < 6
    assert daemon.value("sqmon_speech_seconds_total", stream="ffmpeg") > heard + 1
    assert daemon.state("ffmpeg") == "scoring" and daemon.get("/-/healthy")

    for source in faults:
        wait_for(lambda source=source: daemon.value("sqmon_source_up", source=source))
    wait_for(lambda: (daemon.value("sqmon_pesq_mos", stream="opus-24k") or 0) > 4, 60)
    wait_for(lambda: daemon.state("denoiser") == "scoring", 60)
