"""The smoothest delay that explains a whole recording's measurements, with hindsight."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sqmon.stream.align.lags import Alignment

SMALLEST_SHIFT = 0.1  # samples
READINGS_PER_LINE = 80
PLAIN_DRIFT = 300e-6
SIGNIFICANT = 6.0  # standard errors, for a slope to count as drift


class Reading(NamedTuple):
    """A measurement that the tracker believed, and how many steps came before it."""

    position: float
    lag: float
    error: float
    slope: float
    polarity: int
    steps: int


def fit_delay(
    readings: Sequence[Reading], start: int, stop: int
) -> Iterator[tuple[int, int, Alignment]]:
    """Cover the samples from `start` to `stop`, which hold no step, with straight pieces."""
    polarity = readings[-1].polarity
    table = np.array([reading[:4] for reading in readings])
    middle, lag, slope = _fit_line(table)
    groups = np.array_split(table, max(len(table) // READINGS_PER_LINE, 1))
    lines = [_fit_line(group) for group in groups]
    strays = np.ptp([at_middle for _, at_middle, _ in lines]) >= 4 * SMALLEST_SHIFT
    if abs(slope) * (stop - start) < SMALLEST_SHIFT and not strays:
        whole = float(round(lag))
        yield (
            start,
            stop,
            Alignment(whole if abs(lag - whole) < SMALLEST_SHIFT else lag, 0.0, polarity),
        )
        return
    knots = {round(middle): lag for middle, lag, _ in lines if start < middle < stop}
    for edge, (middle, lag, slope) in ((start, lines[0]), (stop, lines[-1])):
        knots[edge] = lag + slope * (edge - middle)
    for (first, lag), (last, next_lag) in pairwise(sorted(knots.items())):
        yield first, last, Alignment(lag, (next_lag - lag) / (last - first), polarity)


def _fit_line(table: np.ndarray) -> tuple[float, float, float]:
    """Return the weighted middle, the lag there, and the slope if it is more than scatter."""
    positions, lags, errors, slopes = table.T
    weights = errors**-2
    middle, lag = np.average(positions, weights=weights), np.average(lags, weights=weights)
    spread = weights @ (positions - middle) ** 2
    # Between two steps there may be too few readings to show a drift that is plain overall.
    known = float(slopes[-1]) if abs(slopes[-1]) > PLAIN_DRIFT else 0.0
    if len(table) < 4 or not spread:
        return float(middle), float(lag), known
    slope = weights @ ((positions - middle) * (lags - lag)) / spread
    scatter = weights @ (lags - lag - slope * (positions - middle)) ** 2 / (len(table) - 2)
    significant = slope**2 * spread > SIGNIFICANT**2 * scatter
    fallback = known if abs(slope - known) < abs(slope) else 0.0
    return float(middle), float(lag), float(slope) if significant else fallback
