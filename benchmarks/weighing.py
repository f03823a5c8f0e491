"""The CPU time and the peak memory of a command."""

import sys

# A child's peak memory starts at that of its parent, so a small process stands between.
_WEIGH = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print("\\n", usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


def weighed(*arguments: object) -> list[str]:
    """Return a command that runs sqmon, and ends its standard error with what that used."""
    command = [sys.executable, "-m", "sqmon", *map(str, arguments), "--format", "json"]
    return [sys.executable, "-c", _WEIGH, *command]


def usage_in(errors: str) -> tuple[float, float]:
    """Return the CPU seconds of it and its workers, and the largest's peak megabytes."""
    seconds, kilobytes = map(float, errors.split()[-2:])
    return seconds, kilobytes / 1024
