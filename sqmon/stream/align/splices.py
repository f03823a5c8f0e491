"""Follows a jitter buffer, which adds or drops pitch periods up to twenty times a second."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sqmon.dsp.cells import cells_in
from sqmon.dsp.lag_path import trace_jumps
from sqmon.stream.align.lags import Alignment, LagMeter, Match, Span

REACH = cells_in(0.06)  # of all the splices in a span together
# Speech that must match at a new lag. Between two others it needs less than at the end.
LEAST_BETWEEN, LEAST_AT_END = cells_in(0.025), cells_in(0.05)
AT_END_BY_COHERENCE = ((0.7, 0.95), (3 * LEAST_AT_END, LEAST_AT_END))
LEAST_DETOUR = cells_in(0.15)  # at a lag that is left again in the other direction
SMALLEST = 0.002  # seconds; smaller steps may be drift
SLIP_COHERENCE = 0.9  # for those, since a low-rate codec's phase wanders as far
LEAST_COHERENCE, OF_USUAL = 0.6, 0.75
# To prove by pieces that a path keeps the waveform, as a vocoder matches in short ones too.
PROVING_COHERENCE, PROVING_SHARE = 0.8, 0.6


class Piece(NamedTuple):
    """Cells with one lag, which is `shift` samples from the one in use."""

    span: Span
    shift: float
    match: Match | None  # None for the lag in use


def trace_splices(
    meter: LagMeter, span: Span, alignment: Alignment, reach: int, least: float
) -> list[Piece]:
    """Cut a span into pieces of one lag and `least` coherence. The first has the lag in use.

    Concealed speech is made of earlier pitch periods, so it matches briefly at other lags. Those
    are left out, or the alignment would mend the loss.
    """
    speech = meter.shared_speech(span, alignment.lag)
    cells = speech.nonzero()[0]
    pieces = [Piece(Span(span.start, span.start), 0.0, None)]
    if len(cells) < LEAST_AT_END:
        return pieces
    lags = trace_jumps(*meter.samples(span, alignment, 1, reach, reach), speech)[cells]
    edges = [0, *((lags[1:] != lags[:-1]).nonzero()[0] + 1).tolist(), len(cells)]
    for first, stop in pairwise(edges):
        start, shift = span.start + cells.item(first), lags.item(first) - reach
        part = Span(start, span.start + cells.item(stop - 1) + 1, stop - first)
        if abs(shift - pieces[-1].shift) <= 1:
            _extend(pieces, part)
        elif part.speech >= LEAST_BETWEEN:
            near = alignment.after((start - span.start) * meter.cell)
            near.lag += shift
            match = meter.check_waveform(part, near).match
            is_slip = abs(shift - pieces[-1].shift) < SMALLEST * meter.rate
            if match.quality >= (max(least, SLIP_COHERENCE) if is_slip else least):
                in_use = alignment.after(match.position - span.start * meter.cell)
                _add(pieces, Piece(part, match.lag - in_use.lag, match), meter.cell)
    while len(pieces) > 1 and not _is_proven(pieces[-2], pieces[-1], meter.cell):
        pieces.pop()
    return pieces


def find_first_piece(meter: LagMeter, span: Span, around: Alignment) -> Match | None:
    """Return the first lag in a span that splices have made longer, or shorter, throughout."""
    span = Span(span.start, span.stop - 1)
    pieces = trace_splices(meter, span, around, REACH * meter.cell, PROVING_COHERENCE)
    if not pieces[0].span.speech:
        del pieces[0]
    speech = np.count_nonzero(meter.shared_speech(span, around.lag))
    directions = {new.shift > old.shift for old, new in pairwise(pieces)}
    if len(directions) != 1 or sum(piece.span.speech for piece in pieces) < PROVING_SHARE * speech:
        return None
    first = pieces[0]
    near = around.after((first.span.start - span.start) * meter.cell)
    match = first.match or meter.check_waveform(first.span, near).match
    return match if match.quality >= PROVING_COHERENCE else None


def _add(pieces: list[Piece], new: Piece, cell: int) -> None:
    while len(pieces) > 1:
        before, last = pieces[-2:]
        is_detour = (last.shift - before.shift) * (new.shift - last.shift) < 0
        left_out = max(last.shift - new.shift, 0) / cell
        if last.span.speech >= (LEAST_DETOUR if is_detour else LEAST_BETWEEN + left_out):
            break
        pieces.pop()
    if abs(new.shift - pieces[-1].shift) <= 1:
        _extend(pieces, new.span)
    else:
        pieces.append(new)


def _extend(pieces: list[Piece], by: Span) -> None:
    span, shift, match = pieces[-1]
    pieces[-1] = Piece(Span(span.start, by.stop, span.speech + by.speech), shift, match)


def _is_proven(before: Piece, last: Piece, cell: int) -> bool:
    """Output that has matched once already proves nothing by matching again."""
    assert last.match
    least = np.interp(last.match.quality, *AT_END_BY_COHERENCE)
    return bool(last.span.speech >= least + max(before.shift - last.shift, 0) / cell)
