"""`sqmon score`: score files, folders, clips or separated sources (docs/score.md)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from sqmon.audio.files import ENCODINGS, STDIN
from sqmon.cli.scores import formats, tables
from sqmon.cli.scores.options import Options, check_options
from sqmon.cli.scores.pairing import cannot_read, find_jobs
from sqmon.cli.scores.rows import Row
from sqmon.cli.scores.thresholds import parse_thresholds
from sqmon.errors import SqmonError
from sqmon.stream.settings import CHOICES

EXIT_MISSED, EXIT_BAD_INPUT = 1, 2
REPORTS = {"table": tables.to_table, "json": formats.to_json, "csv": formats.to_csv}
_PATH = click.Path(path_type=Path, readable=False, allow_dash=True)


def _choice(setting: str) -> click.Choice[Any]:
    return click.Choice([choice for choice in CHOICES[setting] if choice], case_sensitive=False)


def _channels(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...]:
    numbers = [] if text is None else [part.strip() for part in text.split(",")]
    if len(numbers) > 2 or not all(part.isdecimal() and 0 < float(part) < 1e4 for part in numbers):
        raise click.BadParameter("give a channel number from 1, or two, as in 1,2")
    return tuple(map(int, numbers))


@click.command("score")
@click.argument("first", metavar="[REFERENCE]", type=_PATH, required=False)
@click.argument("second", metavar="[PROCESSED]", type=_PATH, required=False)
@click.option("--format", "form", type=click.Choice(REPORTS, case_sensitive=False), default="table")
@click.option("--measures", metavar="KEY,KEY", help="Keys, all (the default) or dnsmos.")
@click.option("--input", "noisy", type=_PATH, help="What an enhancer was given; adds sir and sar.")
@click.option("--min", "least", metavar="KEY=N", multiple=True, help="Exit 1 if a score is lower.")
@click.option("--max", "most", metavar="KEY=N", multiple=True, help="Exit 1 if a score is higher.")
@click.option("--no-align", is_flag=True, help="Leave delay, drift and polarity in.")
@click.option("--max-delay", type=float, metavar="SECONDS", help="How far to search (1).")
@click.option("--pauses", type=_choice("pauses"), help="Default: keep; for a timeline, skip.")
@click.option("--analysis-rate", type=_choice("analysis_rate"), help="Default: by the reference.")
@click.option("--pesq-mode", type=_choice("pesq_mode"), help="Default: nb at 8 kHz, otherwise wb.")
@click.option("--timeline", is_flag=True, help="Add the window scores that the daemon would give.")
@click.option("--window", type=float, metavar="SECONDS", help="Of the timeline (8).")
@click.option("--step", type=float, metavar="SECONDS", help="Of the timeline (1).")
@click.option("--plot", type=_PATH, metavar="FILE", help="Draw spectrograms and the timeline.")
@click.option("-r", "--reference", "sources", type=_PATH, multiple=True, help="A BSS-Eval source.")
@click.option(
    "-e", "--estimate", "estimates", type=_PATH, multiple=True, help="An estimate of one."
)
@click.option(
    "--channel",
    metavar="N[,M]",
    callback=_channels,
    help="Take channel N, or N of the reference and M of the output. Default: mix down.",
)
@click.option("--rate", type=int, metavar="HERTZ", help="Of headerless PCM.")
@click.option("--encoding", type=click.Choice(ENCODINGS), help="Of headerless PCM (s16le).")
@click.option("--channels", type=int, metavar="COUNT", help="Of headerless PCM (1).")
@click.option("-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Default: all cores.")
def command(**flags: Any) -> None:
    """Score PROCESSED against REFERENCE: two files, or two folders matched by name.

    One path alone is a stereo file (reference, then processed), an incident clip, or a folder of
    either. With --measures dnsmos it needs no reference. For separated sources, give -r and -e once
    for each.

    The exit status is 0, 1 for a missed threshold, or 2 if anything could not be scored.
    """
    thresholds = parse_thresholds("min", flags["least"]) + parse_thresholds("max", flags["most"])
    if not flags["noisy"] and any(each.key != each.measure for each in thresholds):
        raise click.UsageError("a threshold on an improvement needs --input.")
    options = check_options(flags, also=tuple(threshold.measure for threshold in thresholds))
    rows = _score(flags, options)
    for row in rows:
        if not row.error:
            row.missed = [miss for each in thresholds if (miss := each.miss(row.scores))]
    _report(rows, flags["form"])
    if any(row.error for row in rows):
        raise SystemExit(EXIT_BAD_INPUT)
    if any(row.missed for row in rows):
        raise SystemExit(EXIT_MISSED)


def _score(flags: dict[str, Any], options: Options) -> list[Row]:
    from sqmon.cli.scores.batch import run_jobs
    from sqmon.cli.scores.work import run_separation

    paths = [flags["first"], flags["second"], flags["noisy"]]
    sources, estimates = flags["sources"], flags["estimates"]
    if [*paths, *sources, *estimates].count(Path(STDIN)) > 1:
        raise click.UsageError("only one of the files can be standard input.")
    if sources or estimates:
        if any(paths) or options.measures or options.timeline or options.plot:
            raise click.UsageError(
                "-r and -e give sdr, sir and sar, and take no other path, --measures, --timeline "
                "or --plot."
            )
        if len(sources) != len(estimates):
            raise click.UsageError("give one --estimate for each --reference.")
        return run_separation(sources, estimates, options)
    if not flags["first"]:
        raise click.UsageError("give REFERENCE and PROCESSED.")
    try:
        jobs = find_jobs(*paths)
    except OSError as error:
        raise SqmonError(cannot_read(error)) from None
    if options.plot and len(jobs) > 1:
        raise click.UsageError(f"--plot draws one pair, but there are {len(jobs)}.")
    return run_jobs(jobs, options, flags["jobs"])


def _report(rows: Sequence[Row], form: str) -> None:
    """Standard output holds only the report, so the summary of JSON or CSV goes to the terminal."""
    click.echo(REPORTS[form](rows), nl=False)
    if form != "table" and len(rows) > 1:
        click.echo(tables.summary_table(rows), nl=False, err=True)
    click.echo(tables.messages(rows), nl=False, err=True)
