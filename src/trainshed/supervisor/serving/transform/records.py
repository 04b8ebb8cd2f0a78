"""Cuts a file into records, holding no more than one request's worth."""

import codecs
import struct
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from trainshed.core.errors import UserError
from trainshed.core.findings import Cause
from trainshed.util.units import format_size

RECORD_IO_MAGIC = 0xCED7230A


class Record(NamedTuple):
    content: bytes
    framed: bytes  # as it goes into a request beside others


def records_of(file: IO[bytes], split: str, limit: int) -> Iterator[Record]:
    readers = {"Line": _lines, "RecordIO": _record_io, "TFRecord": _tf_records, "None": _whole}
    for number, record in enumerate(readers[split](file, limit), start=1):
        if len(record.content) > limit:
            what = "it" if split == "None" else f"its record {number:,}"
            advice = "Set split_type, or raise" if split == "None" else "Raise"
            raise UserError(
                f"{what} is larger than MaxPayloadInMB, {format_size(limit)}",
                fix=f"{advice} max_payload.",
            )
        yield record


def gathered(records: Iterable[Record], limit: int) -> Iterator[list[Record]]:
    """Groups records into requests of at most `limit` bytes."""
    group: list[Record] = []
    size = 0
    for record in records:
        if group and size + len(record.framed) > limit:
            yield group
            group, size = [], 0
        group.append(record)
        size += len(record.framed)
    yield from [group] if group else []


def _whole(file: IO[bytes], limit: int) -> Iterator[Record]:
    if content := file.read(limit + 1):
        yield Record(content, content)


def _lines(file: IO[bytes], limit: int) -> Iterator[Record]:
    for line in iter(lambda: file.readline(limit + 8), b""):
        content = line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        if content.strip():
            yield Record(content, content + b"\n")


def _record_io(file: IO[bytes], limit: int) -> Iterator[Record]:
    while head := file.read(8):
        magic, length = struct.unpack("<II", head.ljust(8))
        if magic != RECORD_IO_MAGIC:
            raise UserError(
                "it isn't RecordIO", fix="Set split_type to what it is.", cause=Cause.BAD_DATA
            )
        length &= 2**29 - 1  # the rest are flags
        yield _framed(file, head, length, -length % 4, limit)


def _tf_records(file: IO[bytes], limit: int) -> Iterator[Record]:
    while head := file.read(12):
        yield _framed(file, head, int.from_bytes(head[:8], "little"), 4, limit)


def _framed(file: IO[bytes], head: bytes, length: int, tail: int, limit: int) -> Record:
    content = file.read(min(length, limit + 1))
    if len(content) < min(length, limit + 1):
        raise UserError(
            "it ends inside a record",
            fix="Check split_type, and that the file is whole.",
            cause=Cause.BAD_DATA,
        )
    return Record(content, head + content + file.read(tail))
