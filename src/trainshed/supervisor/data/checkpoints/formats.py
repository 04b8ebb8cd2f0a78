"""Tells a whole file from one that was cut off, for the formats that checkpoints are saved in.

No file's content is ever executed or unpickled, since this runs outside the job's sandbox.
"""

import json
import math
import pickletools
import re
import struct
import zipfile
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, BinaryIO

from trainshed.supervisor.data.checkpoints.files import Integrity
from trainshed.supervisor.data.checkpoints.names import STATE_SUFFIXES
from trainshed.util.units import MIB

MAX_PARSED_BYTES = 32 * MIB
MAX_PARSED_OPCODES = 100_000
# Before version 1.6 torch.save wrote this pickled number, and ended with the tensors' raw bytes.
_OLD_TORCH_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".ckpt", ".model", ".p", "")
_NPY_HEADER = re.compile(rb"'descr': '[<>|=][biufc](\d+)'.*'shape': \(([\d, ]*)\)")


def check_format(path: str, file: BinaryIO, size: int) -> Integrity:
    """Checks a closed file against its own format, reading only its index where it has one."""
    suffix = PurePosixPath(path).suffix.lower()
    if size == 0:
        return Integrity.BROKEN if suffix in STATE_SUFFIXES else Integrity.UNKNOWN
    start = file.read(32)
    file.seek(0)
    try:
        if start.startswith(b"PK\x03\x04"):
            return _check_zip(file)
        if start.startswith(b"\x93NUMPY"):
            return _check_npy(file, size)
        if suffix == ".safetensors" and start[8:9] == b"{":
            return _check_safetensors(file, size)
        if suffix == ".json" and start.lstrip().startswith((b"{", b"[")):
            return _check_json(file, size)
        if suffix in _PICKLE_SUFFIXES and start.startswith(_PICKLE_STARTS):
            return Integrity.UNKNOWN if _OLD_TORCH_MAGIC in start else _check_pickle(file, size)
    except (ValueError, EOFError, zipfile.BadZipFile):
        return Integrity.BROKEN
    except Exception:  # the job chose these bytes, and no parser's complaint may end the sync
        return Integrity.UNKNOWN
    return Integrity.UNKNOWN


def _whole_if(condition: bool) -> Integrity:
    return Integrity.WHOLE if condition else Integrity.BROKEN


def _check_zip(file: BinaryIO) -> Integrity:
    """Checks a zip file. When torch.save raises, it closes a valid one with parts missing."""
    with zipfile.ZipFile(file) as archive:
        members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
        if not {"version", ".data/version"} & members.keys():
            # numpy.savez and Keras close theirs after an error too, and leave no sign of it.
            return Integrity.UNKNOWN
        if "data.pkl" not in members:
            is_stub = all(name.startswith(".") or "." not in name for name in members)
            return Integrity.BROKEN if is_stub else Integrity.UNKNOWN
        if members["data.pkl"].file_size > MAX_PARSED_BYTES:
            return Integrity.UNKNOWN
        with archive.open(members["data.pkl"]) as pickled, suppress(ValueError):
            return _whole_if(all(f"data/{key}" in members for key in _storage_keys(pickled)))
        return Integrity.UNKNOWN  # the zip holds all of data.pkl, but that is no pickle


def _storage_keys(pickled: IO[bytes]) -> set[str]:
    """Lists the tensor storages that the pickle of a torch.save refers to.

    Each is a persistent id of the form ("storage", type, key, device, length).
    """
    keys = set()
    memo: dict[object, object] = {}
    previous: object = None
    key = None
    for opcode, argument, _ in pickletools.genops(pickled.read()):
        if opcode.name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = previous
            continue
        previous = memo.get(argument) if opcode.name in ("BINGET", "LONG_BINGET") else argument
        if isinstance(previous, str) and previous.isdigit():
            key = previous
        elif opcode.name == "MARK":
            key = None
        elif opcode.name == "BINPERSID" and key:
            keys.add(key)
    return keys


def _check_safetensors(file: BinaryIO, size: int) -> Integrity:
    (header_bytes,) = struct.unpack("<Q", file.read(8))
    if header_bytes > MAX_PARSED_BYTES:
        return Integrity.UNKNOWN
    tensors = json.loads(file.read(header_bytes))
    tensors.pop("__metadata__", None)
    data_bytes = max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0)
    return _whole_if(size >= 8 + header_bytes + data_bytes)


def _check_npy(file: BinaryIO, size: int) -> Integrity:
    header = file.readline(MIB)
    if b"descr" not in header:  # a byte of the header's length was a newline
        header += file.readline(MIB)
    if not (match := _NPY_HEADER.search(header)):
        return Integrity.UNKNOWN
    items = math.prod(int(length) for length in re.findall(rb"\d+", match[2]))
    return _whole_if(size >= len(header) + items * int(match[1]))


def _check_json(file: BinaryIO, size: int) -> Integrity:
    if size > MAX_PARSED_BYTES:
        return Integrity.UNKNOWN
    text = file.read().decode(errors="replace").strip()
    try:
        _, end = json.JSONDecoder().raw_decode(text)
    except ValueError:
        # A script may write str(state) or the like, which is no JSON but isn't cut off.
        is_closed = text.count("{") == text.count("}") and text.count("[") == text.count("]")
        return Integrity.UNKNOWN if is_closed else Integrity.BROKEN
    return Integrity.WHOLE if end == len(text) else Integrity.UNKNOWN  # JSON Lines


def _check_pickle(file: BinaryIO, size: int) -> Integrity:
    """Looks for the opcode that ends a pickle, and follows the others to it where it can."""
    file.seek(size - 1)
    if file.read(1) != b".":
        return Integrity.BROKEN
    if size > MAX_PARSED_BYTES:
        return Integrity.UNKNOWN  # data can end in that byte by chance
    file.seek(0)
    with suppress(ValueError):  # joblib puts raw arrays between the opcodes
        for opcode, length, _ in islice(pickletools.genops(file), MAX_PARSED_OPCODES):
            if opcode.name == "FRAME" and length and file.tell() + length < size:
                file.seek(file.tell() + length)
            elif opcode.name == "STOP" and file.tell() == size:
                return Integrity.WHOLE
    return Integrity.UNKNOWN
