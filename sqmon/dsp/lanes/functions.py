"""Logarithms and powers of lanes. `log2` and `exp2` are good to about the last digit."""

from sqmon.dsp.arrays import Float32Array
from sqmon.dsp.jit import inlined_kernel
from sqmon.dsp.lanes.vector import LANES, Lanes, bits_to_float, float_to_bits, floor, lane

DECIBELS_PER_OCTAVE = 3.010299956639812  # 10 log10(x) = this times log2(x)
_BIAS = 127  # of a float32's exponent
_MANTISSA_STEPS = 2.0**23


@inlined_kernel
def log2(value: Lanes) -> Lanes:
    """The base-2 logarithm of positive, normal numbers below 1e38."""
    exponent = floor(float_to_bits(value) * (1 / _MANTISSA_STEPS) + (0.5 - _BIAS))
    mantissa = value * bits_to_float((_BIAS - exponent) * _MANTISSA_STEPS)  # 0.75 to 1.5
    # ln m = 2 atanh((m - 1) / (m + 1)), as a series
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = 2.88539008 + square * (0.96179669 + square * (0.57707802 + square * 0.41219858))
    return exponent + ratio * series


@inlined_kernel
def exp2(value: Lanes) -> Lanes:
    """Two to a power between -126 and 127."""
    whole = floor(value + 0.5)
    rest = value - whole
    series = 0.00961812911 + rest * (0.00133335581 + rest * 0.000154035304)
    series = 1 + rest * (0.693147181 + rest * (0.240226507 + rest * (0.0555041087 + rest * series)))
    return series * bits_to_float((whole + _BIAS) * _MANTISSA_STEPS)


# A float's bits are its logarithm with straight lines between octaves. Polynomials bend the lines.
@inlined_kernel
def rough_log2(value: Lanes) -> Lanes:
    """`log2` to within 3e-5, in half the time."""
    line = float_to_bits(value) * (1 / _MANTISSA_STEPS) - _BIAS
    x = line - floor(line)
    bend = 0.415608295 + x * (-0.193580706 + x * 0.0451518803)
    return line + x * (0.441916953 + x * (-0.709096422 + x * bend))


@inlined_kernel
def rough_exp2(value: Lanes) -> Lanes:
    """`exp2` to 2 parts in 100,000, in half the time."""
    x = value - floor(value)
    line = value + x * (-0.306967016 + x * (0.241374275 + x * (0.0520417096 + x * 0.0135510317)))
    return bits_to_float(line * _MANTISSA_STEPS + _BIAS * _MANTISSA_STEPS)


@inlined_kernel
def store_within(values: Float32Array, first: int, result: Lanes) -> None:
    """Write the lanes to `values` from `first` on, leaving out those past its end."""
    for index in range(min(LANES, values.size - first)):
        values[first + index] = lane(result, index)
