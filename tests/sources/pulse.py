"""A private PulseAudio server with two loops, which needs no sound card."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from ctypes.util import find_library
from pathlib import Path

from tests.support import missing, program, wait_for

# Each loop is an ALSA device that plays into a null sink and records its monitor.
LOOPS = {"loop": 16000, "other": 48000}
ASOUNDRC = "pcm.!default { type pulse }\nctl.!default { type pulse }\n" + "".join(
    f"pcm.{name}_device {{ type asym\n"
    f' playback.pcm {{ type pulse device "{name}" }}\n'
    f' capture.pcm {{ type pulse device "{name}.monitor" }} }}\n'
    for name in LOOPS
)


def need_portaudio():
    if not find_library("portaudio"):
        missing("PortAudio")


class PulseServer:
    """Programs reach it through `env`."""

    def __enter__(self):
        need_portaudio()
        self._program = program("pulseaudio")
        self._home = tempfile.TemporaryDirectory()
        home = self._home.name
        Path(home, ".asoundrc").write_text(ASOUNDRC)
        self._socket = f"{home}/pulse.sock"
        self.variables = {
            "HOME": home,
            "XDG_RUNTIME_DIR": home,
            "PULSE_SERVER": f"unix:{self._socket}",
            "PULSE_SINK": "loop",
            "PULSE_SOURCE": "loop.monitor",
        }
        self.env = os.environ | self.variables
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._home.cleanup()

    def start(self):
        options = "-n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm=yes"
        options += " --realtime=no --high-priority=no"
        modules = [f"module-native-protocol-unix socket={self._socket} auth-anonymous=1"] + [
            f"module-null-sink sink_name={name} rate={rate} channels=2 format=s16le norewinds=1"
            for name, rate in LOOPS.items()
        ]
        self._process = subprocess.Popen(
            [self._program, *options.split(), *(f"--load={module}" for module in modules)],
            env=self.env,
            stderr=subprocess.DEVNULL,
        )
        info = [program("pactl"), "info"]
        wait_for(lambda: not subprocess.run(info, env=self.env, capture_output=True).returncode)

    def kill(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    @contextmanager
    def playing(self, frames):
        """Play stereo int16 frames at 16 kHz into the first loop."""
        command = "-d loop --raw --format=s16le --rate=16000 --channels=2"
        with tempfile.TemporaryFile() as file:
            frames.tofile(file)
            file.seek(0)
            player = subprocess.Popen(
                [program("pacat"), *command.split()], stdin=file, env=self.env
            )
            try:
                yield player
            finally:
                player.kill()
                player.wait()
