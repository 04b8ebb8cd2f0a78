"""Opens what users bring, which may be compressed, a notebook or a bundle."""

import gzip
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader, BytesIO
from types import SimpleNamespace
from typing import IO

from trainshed.core.errors import UserError
from trainshed.diagnosis.parsing.excerpt import excerpt
from trainshed.util.units import MIB

BUNDLE_LOG = "log.txt"
BUNDLE_JOB = "job.json"
MAX_BUNDLE_BYTES = 64 * MIB
_OUTPUTS = "cells.item.outputs.item."
_NOTEBOOK_TEXT = ("text", "text.item", "data.text/plain", "data.text/plain.item")
_MAX_JSON_PATH = 5000  # ijson keeps each level's, which is quadratic in the depth
_ENDLESS_NUMBER = re.compile(rb"[0-9]{1000,}")  # past 4,300 digits, ijson crashes the process
# zipfile has an error of its own for only some kinds of damage.
_DAMAGED = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def read_text(file: BufferedReader, name: str) -> str:
    """Returns the log that a file holds, or an excerpt of a long one."""
    start = file.peek(4096)
    try:
        if start.startswith(b"PK\x03\x04"):
            text = excerpt(_bundle(file, name))
        elif start.startswith(b"\x1f\x8b"):
            text = excerpt(_text_chunks(BufferedReader(gzip.GzipFile(fileobj=file)), name))
        elif start.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{") and _is_notebook(start):
            file.read(start.index(b"{"))
            text = excerpt(part.encode(errors="replace") for part in _notebook_outputs(file))
            if not text.strip():
                raise UserError(f"{name} is a notebook with no saved output.")
        else:
            text = excerpt(_text_chunks(file, name))
    except (*_DAMAGED, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the content's
            raise
        raise UserError(f"{name} can't be unpacked: {error}") from error
    if not text.strip():
        raise UserError(f"{name} is empty.")
    return text


def _text_chunks(file: BufferedReader, name: str) -> Iterator[bytes]:
    start = file.read(4096)
    unreadable = start.decode(errors="replace").count("\ufffd") + start.count(0)
    if unreadable > len(start) / 10 and unreadable > 1:
        raise UserError(
            f"{name} isn't UTF-8 text. If it is a log saved as UTF-16, save it again as UTF-8."
        )
    return itertools.chain([start], _chunks(file))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(MIB), b"")


def _bundle(file: BufferedReader, name: str) -> Iterator[bytes]:
    with zipfile.ZipFile(BytesIO(file.read(MAX_BUNDLE_BYTES))) as bundle:
        if BUNDLE_LOG not in bundle.namelist():
            raise UserError(f"{name} is a zip file that `trainshed bundle` didn't make. Unpack it.")
        for member in (BUNDLE_LOG, BUNDLE_JOB):
            with suppress(KeyError), bundle.open(member) as content:
                yield from _chunks(content)
                yield b"\n"


def _is_notebook(start: bytes) -> bool:
    return any(key in start for key in (b'"cells"', b'"nbformat"', b'"kernelspec"'))


def _notebook_outputs(file: BufferedReader) -> Iterator[str]:
    """Yields the cells' outputs, never their source. It streams, since images make files large."""
    import ijson

    source = SimpleNamespace(read=lambda size: _ENDLESS_NUMBER.sub(b"...", file.read(size)))
    # Cut off or damaged: what came before is still good.
    with suppress(ijson.JSONError, UnicodeError, ArithmeticError):
        for path, kind, value in ijson.parse(ijson.basic_parse(source)):
            if len(path) > _MAX_JSON_PATH:
                return
            place = path.removeprefix(_OUTPUTS)
            if kind == "string" and place in _NOTEBOOK_TEXT:
                yield value
            elif kind == "string" and place == "traceback.item":
                yield f"\n{value}\n"
