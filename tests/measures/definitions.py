"""The published definitions, a frame at a time in plain float64, sharing no code with sqmon."""

import math

import numpy as np
from scipy.linalg import solve_toeplitz, toeplitz
from scipy.signal import resample_poly

EPS = 2.0**-52
WIDTHS = [70] * 7 + [
    77.3724, 86.0056, 95.3398, 105.411, 116.256, 127.914, 140.423, 153.823, 168.154,
    183.457, 199.776, 217.153, 235.631, 255.255, 276.072, 298.126, 321.465, 346.136,
]  # fmt: skip
CENTRES = [
    50, 120, 190, 260, 330, 400, 470, 540, 617.372, 703.378, 798.717, 904.128, 1020.38, 1148.30,
    1288.72, 1442.54, 1610.70, 1794.16, 1993.93, 2211.08, 2446.71, 2701.97, 2978.04, 3276.17,
    3597.63,
]  # fmt: skip
TRIMMED = ("llr", "itakura_saito", "cepstral_distance", "wss")
FRAME_KEYS = ("segsnr", "fwsegsnr", *TRIMMED)


def framing(key, rate):
    length = math.floor((25 if key == "segsnr" else 30) * rate / 1000 + 0.5)
    return length, math.floor(10 * rate / 1000 + 0.5) if key == "segsnr" else length // 4


def frames(key, reference, processed, rate):
    length, hop = framing(key, rate)
    offset = EPS if key in TRIMMED else 0
    x, y, window = np.float64(reference) + offset, np.float64(processed) + offset, hann(length)
    starts = hop * np.arange((len(x) - length) // hop)
    value = globals()[f"_{key}"]
    return np.array([value(window * x[n:][:length], window * y[n:][:length], rate) for n in starts])


def pool(key, values):
    kept = math.floor(19 * len(values) / 20 + 0.5) if key in TRIMMED else len(values)
    return np.sort(np.float64(values))[:kept].mean()


def hann(length):
    return 0.5 * (1 - np.cos(2 * np.pi * np.arange(1, length + 1) / (length + 1)))


def _segsnr(x, y, rate):
    return np.clip(10 * np.log10(x @ x / ((x - y) @ (x - y) + EPS) + EPS), -10, 35)


def _spectrum_and_bands(frame, rate):
    size = 2 ** math.ceil(math.log2(2 * len(frame)))
    centres, widths = np.c_[CENTRES], np.c_[WIDTHS]
    distances = (np.arange(size // 2) - np.floor(centres * size / rate)) / (widths * size / rate)
    bands = 70 / widths * np.exp(-11 * distances**2)
    return np.abs(np.fft.rfft(frame, size))[:-1], bands * (bands > math.exp(-30 / 4.606))


def _fwsegsnr(x, y, rate):
    (x, bands), (y, _) = _spectrum_and_bands(x, rate), _spectrum_and_bands(y, rate)
    if not (x.any() and y.any()):
        return -10
    x, y = bands @ x / x.sum(), bands @ y / y.sum()
    ratios = 10 * np.log10(x**2 / np.maximum((x - y) ** 2, EPS))
    return np.clip(np.average(ratios, weights=x**0.2), -10, 35)


def _slopes_and_weights(frame, rate):
    spectrum, bands = _spectrum_and_bands(frame, rate)
    levels = 10 * np.log10(np.maximum(bands @ spectrum**2, 1e-10))
    slopes, peaks = np.diff(levels), []
    for i in range(24):
        if slopes[i] > 0:
            peaks.append(levels[next((n for n in range(i, 24) if slopes[n] <= 0), 24) - 1])
        else:
            peaks.append(levels[next((n for n in range(i, -1, -1) if slopes[n] > 0), -1) + 1])
    return slopes, 20 / (20 + levels.max() - levels[:24]) / (1 + np.array(peaks) - levels[:24])


def _wss(x, y, rate):
    (x, x_weights), (y, y_weights) = _slopes_and_weights(x, rate), _slopes_and_weights(y, rate)
    return np.average((x - y) ** 2, weights=x_weights + y_weights)


def _predict(frame, rate):
    r = np.array([frame[k:] @ frame[: len(frame) - k] for k in range(11 if rate < 10000 else 17)])
    return r, np.r_[1, -solve_toeplitz(r[:-1], r[1:])]


def _llr(x, y, rate):
    (r, a), (_, b) = _predict(x, rate), _predict(y, rate)
    return min(np.log((b @ toeplitz(r) @ b) / (a @ toeplitz(r) @ a)), 2)


def _itakura_saito(x, y, rate):
    (r, a), (s, b) = _predict(x, rate), _predict(y, rate)
    gains = max(r @ a, EPS) / max(s @ b, EPS)
    ratio = (b @ toeplitz(r) @ b) / max(a @ toeplitz(r) @ a, EPS)
    return min(gains * ratio - np.log(gains) - 1, 100)


def _cepstrum(frame, rate):
    a, c = _predict(frame, rate)[1], [0]
    for k in range(1, len(a)):
        c.append(-a[k] - sum(j * c[j] * a[k - j] for j in range(1, k)) / k)
    return np.array(c)


def _cepstral_distance(x, y, rate):
    distance = np.linalg.norm(_cepstrum(x, rate) - _cepstrum(y, rate))
    return min(10 * math.sqrt(2) / math.log(10) * distance, 10)


def intelligibility(reference, processed, rate, start=0, stop=None):
    """Return STOI and ESTOI of the frames of a stream that lie between two of its samples."""
    stop = len(reference) if stop is None else stop
    first, last = (-(-position * 10000 // rate) for position in (start, stop))
    x, y = (
        _stoi_frames(resample_poly(np.float64(side), 10000, rate)[first + -first % 128 : last])
        for side in (reference, processed)
    )
    energies = (x**2).sum(axis=1)
    x, y = (_segments(side[energies > 1e-4 * energies.max()]) for side in (x, y))
    norms = np.linalg.norm(x, axis=2, keepdims=True)
    clipped = np.minimum(_unit(y, 2) * norms, (1 + 10**0.75) * x)
    stoi = (_standard(x, 2) * _standard(clipped, 2)).sum(axis=2).mean()
    estoi = (_standard(_standard(x, 2), 1) * _standard(_standard(y, 2), 1)).sum(axis=1).mean()
    return {"stoi": stoi, "estoi": estoi}


def _stoi_frames(signal):
    return np.array([signal[n : n + 256] for n in range(0, len(signal) - 256, 128)]) * hann(256)


def _segments(kept):
    rebuilt = np.zeros(128 * (len(kept) + 1))
    for index, frame in enumerate(kept):
        rebuilt[128 * index :][:256] += frame
    power = np.abs(np.fft.rfft(_stoi_frames(rebuilt), 512)) ** 2
    edges = np.rint(150 * 2 ** ((2 * np.arange(16) - 1) / 6) * 512 / 10000).astype(int)
    bands = np.sqrt(np.add.reduceat(power, edges, axis=1)[:, :15])
    return np.lib.stride_tricks.sliding_window_view(bands, 30, axis=0)


def _unit(values, axis):
    norms = np.linalg.norm(values, axis=axis, keepdims=True)
    return values / np.where(norms > 0, norms, 1)


def _standard(values, axis):
    return _unit(values - values.mean(axis=axis, keepdims=True), axis)
