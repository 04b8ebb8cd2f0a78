"""A log made short enough to read: repeats and progress bars are folded."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from trainshed.core.events import Frame, notice
from trainshed.diagnosis.helpers import users_frame
from trainshed.diagnosis.parsing.entries import LogEntry
from trainshed.diagnosis.parsing.lines import clean_lines
from trainshed.diagnosis.parsing.own_findings import is_finding_line
from trainshed.diagnosis.parsing.tracebacks import frame_in

LONGEST_CYCLE = 4
KEPT_EACH_END = 2
LEFT_OUT = "(source left out)"
_VARYING = re.compile(r"[-+]?\d[\d.,:e+-]*|(?<=\|)[^|]{0,200}(?=\|)|\[[=>. ]+\]|[\s?]+")
_MORE_CODE = re.compile(r"[ \t│^~]|-+> *\d")
_ENDS_QUOTE = re.compile(r"\s*(?:[\w.]+(?:Error|Exception)(?::|$)|\[trainshed\]|Traceback )")
_WARNING = re.compile(r"(\S+\.py):\d+: \w*Warning: ")


def folded_log(entries: Iterable[LogEntry], with_code: bool) -> list[str]:
    lines = [
        line
        for line in clean_lines(entries)
        if line.text.strip() and not is_finding_line(line.text)
    ]
    # Each printer's lines are kept together, so that its repeats and tracebacks are too.
    lines.sort(key=lambda line: (line.host or "", -1 if line.rank is None else line.rank))
    several = len({line.host for line in lines}) > 1
    result = []
    for (host, rank), own in groupby(lines, key=lambda line: (line.host, line.rank)):
        prefix = (f"{host} | " if host and several else "") + (
            "" if rank is None else f"[rank{rank}]: "
        )
        printed = [line.text for line in own]
        texts = printed if with_code else list(_without_code(printed))
        result += [prefix + text for text in _folded(texts)]
    return result


def _folded(texts: list[str]) -> Iterator[str]:
    shapes = [_VARYING.sub("", text) for text in texts]
    start = 0
    while start < len(texts):
        for cycle in range(1, LONGEST_CYCLE + 1):
            end = start + cycle
            while end < len(texts) and shapes[end] == shapes[end - cycle]:
                end += 1
            kept = KEPT_EACH_END * cycle
            if end - start > 2 * kept + 1:
                yield from texts[start : start + kept]
                yield notice(f"({end - start - 2 * kept:,} more like these)")
                yield from texts[end - kept : end]
                start = end
                break
        else:
            yield texts[start]
            start += 1


def _without_code(texts: Iterable[str]) -> Iterator[str]:
    """Tracebacks and warnings quote the lines that they pass. Only libraries' lines are kept."""
    quoting = due = False  # SDK v3 strips the indents, so the first line is due whatever it is
    for text in texts:
        warned = _WARNING.match(text)
        if frame := frame_in(text) or (warned and Frame(warned[1], None)):
            own = users_frame([frame]) is not None or frame.file.startswith("<ipython")
            yield text.replace(frame.code, LEFT_OUT) if frame.code and own else text
            quoting = due = own and not frame.code
        elif quoting and not _ENDS_QUOTE.match(text) and (due or _MORE_CODE.match(text)):
            due = False
            yield from [f"    {LEFT_OUT}"] if text.strip(" ^~│") else []
        else:
            quoting = False
            yield text
