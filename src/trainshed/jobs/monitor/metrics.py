"""Turns log lines and meter readings into metric points."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import regex

from trainshed.core.events import Sample
from trainshed.core.progress_bars import may_hold_bar, split_line
from trainshed.core.spec import MetricDefinition
from trainshed.jobs.errors import BadRequest

# A regex may use this much processor time, and earns a little more with every line.
STARTING_SECONDS = 1.0
SECONDS_PER_LINE = 0.0005
# Repeated groups are unrolled when a regex is compiled, and nested ones multiply.
MAX_UNROLLED = 100_000
_REPEAT = re.compile(r"(\)?)\s*\{\s*(\d+)")


def compile_definition(definition: MetricDefinition) -> regex.Pattern[str]:
    field = f'AlgorithmSpecification.MetricDefinitions, metric "{definition.name}"'
    repeats = [(group, max(int(n), 1)) for group, n in _REPEAT.findall(definition.regex)]
    of_groups = math.prod(times for group, times in repeats if group)
    if of_groups * max((times for group, times in repeats if not group), default=1) > MAX_UNROLLED:
        raise BadRequest(f"{field}: Regex repeats more than {MAX_UNROLLED:,} times in all.")
    try:
        return regex.compile(definition.regex)
    except (regex.error, RecursionError, ValueError) as error:
        raise BadRequest(f"{field}: Regex {definition.regex} is invalid: {error}.") from None


class MetricReader:
    def __init__(self, definitions: Sequence[MetricDefinition]) -> None:
        self._patterns = {definition: compile_definition(definition) for definition in definitions}
        self._seconds_left = dict.fromkeys(self._patterns, STARTING_SECONDS)

    def read(self, lines: Sequence[str]) -> tuple[list[tuple[str, float]], list[str]]:
        """The values found, and the names of metrics whose regex has just been given up on."""
        values, dropped = [], []
        for definition, pattern in list(self._patterns.items()):
            allowed = self._seconds_left[definition] + SECONDS_PER_LINE * len(lines)
            began = time.thread_time()
            try:
                for value in _values(pattern, lines, began + allowed):
                    values.append((definition.name, value))
            except TimeoutError:
                del self._patterns[definition]
                dropped.append(definition.name)
            left = allowed - (time.thread_time() - began)
            self._seconds_left[definition] = min(left, STARTING_SECONDS)
        return values, dropped


def _values(pattern: regex.Pattern[str], lines: Sequence[str], deadline: float) -> Iterator[float]:
    for line in lines:
        values = _values_in(pattern, line, deadline)
        if not values and may_hold_bar(line):
            # A progress bar shares the line, so ^ and $ aren't where the script's text has them.
            for piece in split_line(line):
                values += _values_in(pattern, piece.text, deadline)
        yield from values


def _values_in(pattern: regex.Pattern[str], text: str, deadline: float) -> list[float]:
    if (left := deadline - time.thread_time()) <= 0:
        raise TimeoutError
    values = []
    for match in pattern.finditer(text, timeout=left):
        with suppress(TypeError, ValueError):
            values.append(float(match[min(pattern.groups, 1)]))
    return values


def meter_values(sample: Sample) -> dict[str, float]:
    values = {
        "CPUUtilization": sample.cpu_percent,
        "MemoryUtilization": 100 * sample.memory_bytes / sample.memory_limit,
        "DiskUtilization": 100 * sample.disk_bytes / sample.disk_limit,
        "GPUUtilization": sample.gpu_percent,
        "GPUMemoryUtilization": sample.gpu_memory_percent,
    }
    return {name: value for name, value in values.items() if value is not None}
