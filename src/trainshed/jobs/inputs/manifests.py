"""Parses manifests and augmented manifests, the files that list a channel's objects."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from trainshed.core.errors import UserError
from trainshed.core.spec import S3Location

REFERENCE_SUFFIX = "-ref"
MAX_ENTRIES = 5_000_000
MAX_LINE_CHARACTERS = 16 << 20
_LONGEST_URI = len("s3://") + 63 + len("/") + 1024


def parse_manifest(text: str) -> Iterator[tuple[S3Location, str]]:
    """Yields each listed object, with its key as the manifest gives it."""
    # Counted before parsing, since a value takes many times the memory of its text.
    if sum(map(text.count, ",[{")) > MAX_ENTRIES:
        raise UserError(
            f"it has more than {MAX_ENTRIES:,} entries, going by its commas and brackets; "
            "use a prefix, or several channels"
        )
    entries = _load(text, "it")
    if not (isinstance(entries, list) and entries and isinstance(entries[0], dict)):
        raise UserError(
            'it must be a JSON array that starts with {"prefix": "s3://bucket/folder/"}'
        )
    for number, entry in enumerate(entries, start=1):
        if isinstance(entry, dict):
            prefix = _location(entry.get("prefix"), f'the "prefix" of entry {number}')
        elif isinstance(entry, str) and entry:
            yield S3Location(prefix.bucket, prefix.key + entry), entry
        else:
            raise UserError(f"entry {number} is {json.dumps(entry)[:80]}, not a key")


def parse_augmented_manifest(
    text: str, attributes: Sequence[str]
) -> Iterator[list[S3Location | str]]:
    """Yields each line's values of the attributes: an object to stream, or the text itself."""
    if text.count("\n") > MAX_ENTRIES:
        raise UserError(f"it has more than {MAX_ENTRIES:,} lines; use several channels")
    for number, line in enumerate(text.split("\n"), start=1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters")
        if not line.strip():
            continue
        record = _load(line, f"line {number}")
        if not isinstance(record, dict):
            raise UserError(f"line {number} is not a JSON object")
        if missing := [name for name in attributes if name not in record]:
            present = ", ".join(record)[:200] or "nothing"
            raise UserError(f'line {number} has no attribute "{missing[0]}"; it has {present}')
        yield [_value(name, record[name], number) for name in attributes]


def _value(name: str, value: object, line: int) -> S3Location | str:
    if name.endswith(REFERENCE_SUFFIX):
        return _location(value, f'"{name}" on line {line}')
    return value if isinstance(value, str) else json.dumps(value)


def _location(uri: object, where: str) -> S3Location:
    if isinstance(uri, list | dict):  # not quoted, since it may be nested as deep as the stack
        raise UserError(f"{where} is an array or an object, not an s3:// URI")
    if len(str(uri)) > _LONGEST_URI:  # a prefix is copied into every key
        raise UserError(f"{where} is longer than any S3 URI, at {len(str(uri)):,} characters")
    try:
        return S3Location.parse(str(uri))
    except ValueError:
        raise UserError(f"{where} is {json.dumps(uri)[:200]}, not an s3:// URI") from None


def _load(text: str, where: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False).encode()  # an escape may be half a character
    except RecursionError:
        raise UserError(f"{where} is nested too deeply") from None
    except ValueError as error:
        raise UserError(f"{where} is not valid JSON: {error}") from None
    return value
