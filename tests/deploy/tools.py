"""Where the deployment files are, and how their checkers are run."""

import subprocess
import sys
from pathlib import Path

import yaml

from tests.support import ROOT, missing, program

DEPLOY = ROOT / "deploy"
RULES = DEPLOY / "prometheus" / "rules.yml"
ALERTMANAGER_CONFIG = DEPLOY / "alertmanager" / "alertmanager.yml"
NODE_MODULES = Path(__file__).parent / "checkers" / "node_modules"


def load(path):
    return yaml.safe_load(path.read_text())


def attempt(*command, **options):
    return subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        **options,
    )


def run(*command, **options):
    """Return the output of a command that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def _installed(path):
    return path if path.exists() else missing(f"{path.name} (see `make checkers`)")


def python_checker(name):
    return _installed(Path(sys.executable).with_name(name))


def node_checker(name):
    program("node")
    return _installed(NODE_MODULES / ".bin" / name)


def alert_rules():
    rules = (rule for group in load(RULES)["groups"] for rule in group["rules"])
    return {rule["alert"]: rule for rule in rules if "alert" in rule}
