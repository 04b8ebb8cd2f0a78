"""Extrapolates a few measurements to all of the data, if they lie on a line or level off."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import linear_regression

from trainshed.core.forecast import Estimate

MARGIN = 0.1  # a range reaches at least this fraction above and below its estimate
BEND = 1.2  # a greater ratio between consecutive slopes means that the line is curved
MISFIT = 0.2  # a point may miss the line by this fraction of the values' spread


class Irregular(Exception):
    """Raised when measurements follow no usable pattern. The message says how they grew."""


def extrapolate(shares: Sequence[float], values: Sequence[float], noise: float) -> Estimate:
    """Estimates the value for all of the data, from its values on rising `shares` of it.

    Differences within `noise` may mean nothing. It raises Irregular if the values neither level off
    nor lie on a line.
    """
    points = list(zip(shares, values, strict=True))
    steps = [after - before for before, after in pairwise(values)]
    slopes = _slopes(points)
    spread, remaining_share = max(values) - min(values), 1 - shares[-1]
    rising = min(steps) > 0 and max(slopes) < 2 * min(slopes)
    if spread <= noise and not (rising and spread > noise / 4):
        # Growth that is lost in the noise here may still show at full size.
        trend, steepest = linear_regression(shares, values).slope, spread / (shares[-1] - shares[0])
        return _with_margin(
            max(values) + max(trend, 0) * remaining_share,
            min(values),
            max(values) + steepest * remaining_share,
        )
    if max(map(abs, steps[-2:])) <= min(noise / 2, steps[0] / 10):
        return _with_margin(
            max(values), min(values[1:]), max(values) + max(slopes[-1], 0) * remaining_share
        )
    if min(steps) < -noise:
        raise Irregular("it rose and fell")
    if min(steps) >= 0 and max(steps) - min(steps) > noise:
        if all(after > BEND * before > 0 for before, after in pairwise(slopes)):
            raise Irregular("it grew faster and faster")
        if all(before > BEND * after > 0 for before, after in pairwise(slopes)):
            raise Irregular("it grew more and more slowly")
    # Start-up costs can hide or swell the first step.
    steady = min(slopes[1:]) > 0 and max(slopes[1:]) < 1.1 * min(slopes[1:])
    if steady and not 1 / BEND < slopes[0] / slopes[1] < BEND:
        points, slopes = points[1:], slopes[1:]
    line = linear_regression(*zip(*points, strict=True))
    misfit = max(abs(line.intercept + line.slope * share - value) for share, value in points)
    if misfit > max(MISFIT * spread, noise / 2) or line.slope <= 0:
        raise Irregular("it grew in jumps")
    estimate = line.intercept + line.slope
    uncertainty = 2 * misfit / (points[-1][0] - points[0][0]) * remaining_share
    return _with_margin(estimate, max(estimate - uncertainty, max(values)), estimate + uncertainty)


def extrapolate_saves(
    shares: Sequence[float], values: Sequence[float], saves: Sequence[int]
) -> Estimate | None:
    """Estimates a size that grows by a whole checkpoint at a time, where a line would mislead.

    `saves` are the numbers of checkpoints that the samples made. It returns None if those don't
    explain the values.
    """
    pairs = list(zip(shares, saves, strict=True))
    # How many the full run makes, if the last partial interval isn't saved, and if it is.
    bounds = [
        (max((n - extra) / x for x, n in pairs), min((n - extra + 1) / x for x, n in pairs))
        for extra in (0, 1)
    ]
    possible = [count for low, high in bounds if low <= 1.02 * high for count in (low, high)]
    if len(set(saves)) < 2 or not possible:
        return None
    line = linear_regression(saves, values)
    misfit = max(
        abs(line.intercept + line.slope * n - y) for n, y in zip(saves, values, strict=True)
    )
    if misfit > line.slope / 10:
        return None
    low, high = (line.intercept + line.slope * count for count in (min(possible), max(possible)))
    return _with_margin((low + high) / 2, low, high)


def _slopes(points: Sequence[tuple[float, float]]) -> list[float]:
    return [(y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in pairwise(points)]


def _with_margin(estimate: float, low: float, high: float) -> Estimate:
    """Makes an estimate whose range is at least MARGIN wide on each side."""
    return Estimate(estimate, min(low, estimate * (1 - MARGIN)), max(high, estimate * (1 + MARGIN)))
