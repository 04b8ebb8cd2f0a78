"""Separates progress bars from the text that was printed while they were active.

A bar draws itself again after a carriage return and never ends its line, so whatever the script
prints next lands on the same log line. Only what is known to be part of a bar is called one.
"""

import re
from itertools import groupby
from typing import NamedTuple

_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]{0,2000}(\x07|\x1b\\))")
_TQDM_TIMES = r"\[\d\d?(?::\d\d)+[<,](?:[^\[\]]|\[[^\[\]]{0,200}\]){0,1000}+\]"
_KERAS_VALUE = r"(?:-?[\d.]+(?:e[-+]\d+)?|nan|-?inf)"
_KERAS_TIMES = r"(?: -)? (?:ETA: )?\d[\d:]*s?(?: \d+[mu]?s/\w+)?"
_STYLES = (
    # tqdm with a total, without one, and with a format of the script's own.
    rf"\d%\|[^|]{{0,500}}\|(?: *[\w.?]+/[\w.?]+)?(?: {_TQDM_TIMES})?",
    rf"\d[a-zA-Z ]{{0,20}} {_TQDM_TIMES}",
    # Keras 2 and 3.
    rf"\d/\d+ (?:\[=*>?\.*\]|━+){_KERAS_TIMES}(?: - [\w/.]+: {_KERAS_VALUE})*",
    # pip and rich.
    r"[━╸╺]{2,200}+(?: +(?:[\d.:/%?-]+|(?:[kMG]?B(?:/s)?|eta|it/s)\b))+",
)
_BAR = re.compile("|".join(_STYLES))
_HINT = re.compile(r"%\||:\d\d[<,]|\] - |━")
_FULL = re.compile(r"100%|\b(\d{1,12})/\1 (\[=|━)")
_LABEL = re.compile(r"\D*")
_NUMBER = re.compile(r"[\d\s.,:+-]+")
_LONGEST_BAR = 2000


class Piece(NamedTuple):
    """Holds one drawing of a progress bar, or other text from the same log line."""

    text: str
    is_bar: bool

    @property
    def label(self) -> str:
        """Returns the words before the first number, which tell one bar from another."""
        words = _LABEL.match(without_escapes(self.text))
        return words[0].strip() if words else ""

    @property
    def is_full(self) -> bool:
        """Says whether this is a bar that has reached its end."""
        return self.is_bar and bool(_FULL.search(without_escapes(self.text)))


def without_escapes(text: str) -> str:
    """Removes colours and cursor movements."""
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def may_hold_bar(line: str) -> bool:
    """Rules out most lines much faster than `split_line` could."""
    return "\r" in line or _HINT.search(line) is not None


def split_line(line: str) -> list[Piece]:
    """Splits a log line into drawings of bars and other text, in order and without blanks."""
    if not may_hold_bar(line):
        return [Piece(line, False)]
    pieces = []
    for drawn in line.split("\r"):
        plain = without_escapes(drawn).replace("\b", "")
        bar = _BAR.search(plain, 0, _LONGEST_BAR)
        if bar and (rest := plain[bar.end() :].strip()):
            pieces += [Piece(plain[: bar.end()], True), Piece(rest, False)]
        elif plain.strip():
            pieces.append(Piece(drawn, bar is not None))
    return pieces


def latest_pieces(line: str, drawings: int = 1) -> list[Piece]:
    """Splits a line, and keeps only the last few drawings of whatever was drawn repeatedly.

    Text counts as drawn again when the next piece has the same words with other numbers.
    """
    pieces = split_line(line)
    if len(pieces) <= drawings:
        return pieces
    bars = [index for index, piece in enumerate(pieces) if piece.is_bar]
    kept = bars[-drawings:]
    for shape, run in groupby(range(len(pieces)), key=lambda index: _shape(pieces[index])):
        if shape is not None:
            kept += list(run)[-drawings:]
    return [pieces[index] for index in sorted(kept)]


def _shape(piece: Piece) -> str | None:
    return None if piece.is_bar else _NUMBER.sub("", piece.text)
