"""A lag that drifts: a Kalman filter over the lag and its slope."""

import math

LIKELY_DRIFT = 100e-6  # between two sound cards
DRIFT_WANDER = 0.05e-6  # per root second
LAG_WANDER = 0.002  # samples per root second
KNOWN_DRIFT = 5e-6  # the standard error below which drift is reported
LARGEST_DRIFT = 0.02


class DelayKalmanFilter:
    """Positions and lags are in samples. How noisy the measurements are is learnt from them."""

    def __init__(self, rate: int) -> None:
        self.slope = 0.0
        self._rate = rate
        self._slope_variance = LIKELY_DRIFT**2
        self.move(0.0, 0.0, 0.0)

    def move(self, position: float, lag: float, error: float) -> None:
        """Start again from a new lag. The clocks are the same, so the slope is kept."""
        self._position, self._lag = position, lag
        self._lag_variance, self._covariance = error**2, 0.0
        self._noise = self._bias = self._previous = self._previous_variance = 0.0
        self._count = 0

    def note_slip(self, position: float, lag: float) -> None:
        """A lag was found just off the line. That may be a lost sample, or a wrong slope."""
        slip, elapsed = lag - self.at(position), max(position - self._position, self._rate / 2)
        self._slope_variance = max(self._slope_variance, (slip / elapsed) ** 2)

    def set_slope(self, slope: float, error: float) -> None:
        self.slope, self._slope_variance = _bounded(slope), error**2

    @property
    def drift(self) -> float | None:
        return self.slope if self._slope_variance < KNOWN_DRIFT**2 else None

    def at(self, position: float) -> float:
        return self._lag + self.slope * (position - self._position)

    def tolerance(self, position: float, error: float) -> float:
        """The standard deviation to expect of a measurement whose own error is at least `error`."""
        return math.sqrt(self._predicted(position)[0] + max(self._noise, error**2))

    def update(self, position: float, lag: float, error: float) -> None:
        lag_variance, covariance, slope_variance = self._predicted(position)
        expected = self.at(position)
        surprise = lag - expected
        # Scatter shows in the difference of two surprises, and a wrong slope in their mean.
        if self._count >= 2:
            before = self._previous_variance
            explained = 2 * (lag_variance if lag_variance > before else before)
            scatter = (surprise - self._previous) ** 2 / 2 - explained
            weight = self._count - 1 if self._count <= 16 else 16
            self._noise += ((scatter if scatter > 0 else 0.0) - self._noise) / weight
        self._count += 1
        self._previous, self._previous_variance = surprise, lag_variance
        self._bias += (surprise - self._bias) / 8
        noise = self._noise if self._noise > error * error else error * error
        if self._count > 8 and self._bias**2 > 2 * (noise + lag_variance):
            lag_variance += self._bias**2
            slope_variance += (self._bias / (4 * self._rate)) ** 2
            self._bias = 0.0
        total = lag_variance + noise
        self._lag = expected + surprise * lag_variance / total
        self._position = position
        self.slope = _bounded(self.slope + surprise * covariance / total)
        self._lag_variance = lag_variance * noise / total
        self._covariance = covariance * noise / total
        self._slope_variance = slope_variance - covariance**2 / total

    def _predicted(self, position: float) -> tuple[float, float, float]:
        span = position - self._position
        seconds = abs(span) / self._rate
        covariance = self._covariance + span * self._slope_variance
        lag_variance = self._lag_variance + span * (self._covariance + covariance)
        return (
            lag_variance + LAG_WANDER**2 * seconds,
            covariance,
            self._slope_variance + DRIFT_WANDER**2 * seconds,
        )


def _bounded(slope: float) -> float:
    return slope if abs(slope) < LARGEST_DRIFT else math.copysign(LARGEST_DRIFT, slope)
