import os
import subprocess
import sys
from pathlib import Path

from tests.manual import examples
from tests.support import ROOT, package, program


def test_library_examples_run(capsys):
    exec("".join(examples("library.md", "python")), {})
    printed = capsys.readouterr().out
    assert "now scoring" in printed and "s: PESQ" in printed


def test_score_commands_run_as_written(tmp_path):
    program("ffmpeg"), package("matplotlib")
    (tmp_path / "sqmon").symlink_to(ROOT / "sqmon")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = ["sh", "-ec", "".join(examples("score.md", "sh"))]
    subprocess.run(script, cwd=tmp_path, env={**os.environ, "PATH": path}, check=True)
    assert (tmp_path / "trial" / "picture.png").read_bytes().startswith(b"\x89PNG")
