"""Replaces private values, each in the same way wherever it appears."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from trainshed.core.harmless_settings import WITHHELD
from trainshed.diagnosis.bundle.secrets import ACCOUNT, SECRET, named_value, private_values

# These say nothing of anyone, and replacing them everywhere would ruin the log.
_COMMON = {
    *("data", "train", "training", "test", "model", "models", "code", "input", "output", "bucket"),
    *("none", "null", "true", "false", "root", "user", "admin", "ubuntu", "ec2-user", "git", "aws"),
    *("sagemaker", "sagemaker-user", "default", "python", "******", "****", "token", "__token__"),
    *("torch", "pytorch", "tensorflow", "sklearn", "transformers", "datasets", "xgboost", "logs"),
}


class Redactor:
    """Replaces private values in text, and in the strings of lists and dictionaries."""

    def __init__(self, content: Any) -> None:
        """Reads all of it first, so that what one part gives away is replaced in the rest."""
        strings = list(_strings(content))
        found = [item for name, text in strings for item in named_value(name, text.strip('"'))]
        found += private_values("\n".join(text for _, text in strings))
        self._kinds: dict[str, str] = {}
        for kind, value in found:
            if value.lower() not in _COMMON and len(value) > 1 and WITHHELD not in value:
                self._kinds.setdefault(value, kind)
        numbers: Counter[str] = Counter()
        self._placeholders: dict[str, str] = {}
        for value, kind in self._kinds.items():
            numbers[kind] += 1
            placeholder = f"{numbers[kind]:012}" if kind == ACCOUNT else f"{kind}-{numbers[kind]}"
            self._placeholders |= dict.fromkeys((value, json.dumps(value)[1:-1]), placeholder)
        longest_first = sorted(self._placeholders, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_matcher, longest_first)) or "(?!)")
        self._used: set[str] = set()

    def apply(self, content: Any) -> Any:
        if isinstance(content, str):
            return self._pattern.sub(self._placeholder_of, content)
        if isinstance(content, dict):
            return {self.apply(key): self.apply(value) for key, value in content.items()}
        return [self.apply(item) for item in content] if isinstance(content, list) else content

    def counts(self) -> Counter[str]:
        """Counts the values of each kind that have been replaced so far."""
        return Counter(kind for _, kind in self._replaced_values())

    def replaced(self) -> list[tuple[str, str]]:
        """Lists each placeholder with its value, for the user. A secret shows only its start."""
        return [
            (self._placeholders[value], f"{value[:3]}..." if kind == SECRET else value)
            for value, kind in self._replaced_values()
        ]

    def _placeholder_of(self, match: re.Match[str]) -> str:
        self._used.add(placeholder := self._placeholders[match[0]])
        return placeholder

    def _replaced_values(self) -> list[tuple[str, str]]:
        return [item for item in self._kinds.items() if self._placeholders[item[0]] in self._used]


def _strings(content: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(content, str):
        yield name, content
    elif isinstance(content, dict):
        for key, value in content.items():
            yield from _strings(value, key)
    elif isinstance(content, list):
        for item in content:
            yield from _strings(item, name)


def _matcher(value: str) -> str:
    """Returns the pattern for a value. A short one must stand alone, and not in another word."""
    escaped = re.escape(value)
    return escaped if len(value) >= 12 else rf"(?<![A-Za-z0-9]){escaped}(?![A-Za-z0-9])"
