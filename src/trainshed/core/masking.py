"""Takes withheld values out of records and text, in each form that a program may print them."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from msgspec import structs

from trainshed.core.findings import Finding
from trainshed.core.harmless_settings import CHOICES, WITHHELD, is_harmless, leaves
from trainshed.core.withheld_settings import Setting, replace_settings, withheld_options

# A shorter value, like an everyday word, is replaced only where it stands beside its name.
MIN_DISTINCTIVE = 4
# This much of a value counts as the value, where a message was cut short in the middle of it.
MIN_FRAGMENT = 8
# With more, it is quicker to look up each piece of a line than to search it for each value.
MANY_VALUES = 50

_WORDS = """
    data model models code input output file line path name type mode size host user root admin
    main base small large batch step time memory disk task module value true false none null
    password secret token traceback failed completed stopped starting downloading uploading
    where trainshed sagemaker torch pytorch tensorflow sklearn transformers datasets xgboost
"""
EVERYDAY_WORDS = CHOICES | frozenset(_WORDS.split())

_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: repr(text)[1:-1],
    lambda text: repr(f'"{text}')[2:-1],  # as part of a string that has both kinds of quote
    lambda text: text.replace("'", "'\"'\"'"),  # shlex.quote
    lambda text: text.replace("'", "'\\''"),  # set -x
    lambda text: re.sub(r'(["$`\\])', r"\\\1", text),  # export -p
)
_LAST_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: re.sub(r"([^\w@%+=:./-])", r"\\\1", text),  # printf %q
    lambda text: repr(text.encode(errors="replace"))[2:-1],
    lambda text: quote(text, safe="", errors="replace"),
    lambda text: quote_plus(text, errors="replace"),
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:(\S+)@")
_RANDOM_WORD = re.compile(r"(?<![\w+-])(?=[\w+-]*\d)(?=[\w+-]*[A-Za-z])[\w+-]{12,}")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_WORD_BEFORE = re.compile(r"(?:[A-Za-z0-9]|\d\.)\Z")
_ESCAPE_BEFORE = re.compile(r"(?:\\[nrt]|\[[\d;]*m|%[0-9A-F]{2})\Z")
_WORD_AFTER = re.compile(r"[A-Za-z0-9]|\.\d")

Span = tuple[int, int, str]  # its start, its end and its placeholder


class Mask:
    """Replaces the values of some settings. With `numbered`, each has a placeholder of its own."""

    def __init__(self, settings: Iterable[Setting], numbered: bool = False) -> None:
        self.placeholders: dict[Setting, str] = {}
        self._numbered = numbered
        self._numbers: dict[str, int] = {}
        for setting in settings:
            self.placeholders[setting] = self._placeholder(setting)

    def record(self, record: Any) -> Any:
        """Replaces the settings of a request or a description, and leaves its other members."""
        return replace_settings(record, self._placeholder)

    def text(self, text: str) -> str:
        """Replaces the values wherever the text has them."""
        if not (text and self.placeholders):
            return text
        pieces, done = [], 0
        for start, end, placeholder in sorted(self._spans(text), key=lambda at: (at[0], -at[1])):
            if start >= done:
                pieces += [text[done:start], placeholder]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def finding(self, finding: Finding) -> Finding:
        """Replaces the values in all that a finding quotes."""
        return structs.replace(
            finding,
            summary=self.text(finding.summary),
            location=finding.location and self.text(finding.location),
            code=finding.code and self.text(finding.code),
            evidence=[self.text(each) for each in finding.evidence],
            fix=self.text(finding.fix),
        )

    def _placeholder(self, setting: Setting) -> str:
        if not self._numbered:
            return WITHHELD
        value = "\n".join(text for _, text in leaves(*setting))
        return f"withheld-{self._numbers.setdefault(value, len(self._numbers) + 1)}"

    def _spans(self, text: str) -> Iterator[Span]:
        for search in self._searches:
            yield from search.spans(text)

    @cached_property
    def _searches(self) -> list["_Anywhere | _BesideName"]:
        forms: dict[str, str] = {}
        searches: list[_Anywhere | _BesideName] = []
        for setting, placeholder in self.placeholders.items():
            for name, value in dict.fromkeys(_parts(setting)):
                if _is_distinctive(value):
                    forms = dict.fromkeys(_forms(value), placeholder) | forms
                elif name and value:
                    searches.append(_BesideName(name, value, placeholder))
        return [*searches, _Anywhere(forms)] if forms else searches


class _BesideName:
    """Finds a value in `NAME=1`, `SM_HP_NAME=1`, `"name": "1"`, `--name 1` and the like."""

    def __init__(self, name: str, value: str, placeholder: str) -> None:
        spelled = "[-_]".join(map(re.escape, re.split("[-_]", name.rpartition(" ")[2])))
        forms = "|".join(map(re.escape, sorted(_forms(value), key=len, reverse=True)))
        self._pattern = re.compile(
            rf"""(?<![A-Za-z0-9])(?i:{spelled})[\\"' =:,\[]{{1,12}}?({forms})(?![A-Za-z0-9])"""
        )
        self._placeholder = placeholder

    def spans(self, text: str) -> Iterator[Span]:
        return ((*match.span(1), self._placeholder) for match in self._pattern.finditer(text))


class _Anywhere:
    """Finds values whole, and the start or the end of one where the text was cut."""

    def __init__(self, placeholders: dict[str, str]) -> None:
        self._placeholders = placeholders
        self._by_start: dict[str, list[str]] = defaultdict(list)
        self._by_end: dict[str, list[str]] = defaultdict(list)
        for form in placeholders:
            self._by_start[form[:MIN_FRAGMENT]].append(form)
            if len(form) > MIN_FRAGMENT:
                self._by_end[form[-MIN_FRAGMENT:]].append(form)
        self._lengths = {len(head) for head in self._by_start}

    def spans(self, text: str) -> Iterator[Span]:
        heads: Iterable[str] = self._by_start
        tails: Iterable[str] = self._by_end
        if len(self._by_start) > MANY_VALUES:
            pieces = {text[at : at + n] for n in self._lengths for at in range(len(text))}
            heads, tails = self._by_start.keys() & pieces, self._by_end.keys() & pieces
        for head in heads:
            for start in _positions(head, text):
                for form in self._by_start[head]:
                    end = start + _shared_length(form, text[start : start + len(form)])
                    if end - start == len(form):
                        found = not _is_inside_word(text, start, end)
                    else:
                        found = _is_cut_at(text, end)
                    if found:
                        yield start, end, self._placeholders[form]
        for tail in tails:
            for position in _positions(tail, text):
                end = position + len(tail)
                for form in self._by_end[tail]:
                    before = text[max(end - len(form), 0) : end]
                    start = end - _shared_length(form[::-1], before[::-1])
                    if end - start < len(form) and _is_cut_at(text, start):
                        yield start, end, self._placeholders[form]


def _positions(part: str, text: str) -> Iterator[int]:
    position = text.find(part)
    while position >= 0:
        yield position
        position = text.find(part, position + 1)


def _shared_length(one: str, other: str) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _is_cut_at(text: str, position: int) -> bool:
    near = text[max(position - 4, 0) : position + 4]
    return position in (0, len(text)) or bool(_ELLIPSIS.search(near))


def _is_inside_word(text: str, start: int, end: int) -> bool:
    """Says whether a short word or number occurs here by chance, as part of a longer one."""
    value = text[start:end]
    if len(value) >= 12 or (len(value) >= 6 and not (value.isalpha() or value.isdigit())):
        return False
    before = text[max(start - 16, 0) : start]
    joined = _WORD_BEFORE.search(before) and not _ESCAPE_BEFORE.search(before)
    return bool(joined or _WORD_AFTER.match(text, end))


def _is_distinctive(value: str) -> bool:
    bare = value.strip(" \"'").lower()
    return len(bare) >= MIN_DISTINCTIVE and bare not in EVERYDAY_WORDS


def _parts(setting: Setting) -> Iterator[Setting]:
    """Yields the value, and each part of it that a program may print by itself."""
    inside = [Setting(*leaf) for leaf in leaves(*setting)]
    if not setting.value.startswith('"') or len(inside) != 1:
        yield setting
    for name, text in inside:
        if len(inside) > 1 and is_harmless(name, text, is_variable=False):
            continue
        yield Setting(name, text)
        lines = [line.strip() for line in text.splitlines()]
        passwords = _URL_PASSWORD.findall(text)
        for part in (*lines, *passwords, *map(unquote, passwords), *_RANDOM_WORD.findall(text)):
            if any(map(str.isalnum, part)):
                yield Setting(name, part)
        yield from withheld_options(re.sub("[;&?,]", " ", text))


def _forms(value: str) -> set[str]:
    """Returns each way in which a program may print a value.

    Escapes nest: SM_TRAINING_ENV is JSON, which a script may print inside JSON again.
    """
    forms = {value}
    for _ in range(2):
        forms |= {escape(form) for form in forms for escape in _ESCAPES}
    forms |= {json.dumps(form)[1:-1] for form in forms}
    return forms | {escape(value) for escape in _LAST_ESCAPES}
