"""Whatever a file holds, reading it gives findings or a refusal that is meant for the user."""

import gzip
import io
import json
import tracemalloc
import zipfile
from contextlib import suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.sample_logs import BEGAN, FAILED, FORMS, STEPS, findings, traceback

from trainshed.core.errors import UserError
from trainshed.diagnosis.bundle.folding import folded_log
from trainshed.diagnosis.parsing.entries import entries
from trainshed.diagnosis.parsing.excerpt import GAP
from trainshed.diagnosis.render import describe, failure_reason

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=40)
LOG = [*BEGAN, *STEPS[:2], *traceback("KeyError: 'SM_CHANNEL_TEST'"), *FAILED]
SPLINTERS = [b"", b"\xff", b"\0", b"\\", b"\\ud800", b"9" * 5000, b"\r", b"\n", "²".encode()]
SPLINTERS += [bytes([mark]) for mark in b' ,;\t"{}[]:\x01\x0c\x0e']
EDITS = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 4), st.sampled_from(SPLINTERS)), max_size=4
)
PHRASES = [
    *LOG,
    *(GAP, "\n", "\r", " ", "  ", '"', "\\n", "9" * 5000, "²", "٣", "\ud800", "\x1b[34m", "[35m"),
    *("[rank1]: ", "[1,0]<stderr>:", "algo-2 | ", "&#10;", "&#99999999999;", "&#", ";"),
    *("Original Traceback (most recent call last):", "During handling of the above exception"),
    *("Fatal Python error: Aborted", "Current thread", '  File "a.py", line ', "Cell In[1], line "),
    *("terminate called after throwing an instance of 'x'", "in user code", "ValueError: "),
    *("Failure reason: ", "AlgorithmError: ", 'FailureReason: "', "ExitCode ", "loss=nan"),
    *("[trainshed] disk-full  full", "[trainshed]   where   ", "disk-full: (warning) a. Fix: b"),
    *("2025-13-01 10:00:00 Uploading - ", "Stopped - ", "Completed - ", "Training seconds: "),
]
TEXTS = st.lists(st.sampled_from(PHRASES).flatmap(lambda p: st.sampled_from([p, f"{p}\n"]))).map(
    "".join
)
KEYS = ["message", "@message", "@timestamp", "logStreamName", "field", "value", "FailureReason"]
KEYS += ["cells", "outputs", "text", "traceback", "data", "text/plain", "nbformat"]
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(PHRASES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=12,
)
HEADERS = st.lists(st.sampled_from(["message", "@Message", "time", *',;\t" ']), max_size=6)


def as_bytes(content):
    content = "\n".join(content) if isinstance(content, list) else content
    return content.encode(errors="replace") if isinstance(content, str) else content


def read(content):
    content = as_bytes(content)
    with suppress(UserError):
        for finding in findings(content):
            assert describe(finding) and len(failure_reason(finding, 1024)) <= 1024
    folded_log(entries(content.decode(errors="replace")), with_code=False)


def zipped(content, method):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as bundle:
        bundle.writestr(zipfile.ZipInfo("log.txt"), content, method)
    return file.getvalue()


def damaged(content, edits):
    for position, removed, added in edits:
        position %= len(content) + 1
        content = content[:position] + added + content[position + removed :]
    return content


SOUND = {name: as_bytes(form(LOG)) for name, form in FORMS.items()}
SOUND["gzip"] = gzip.compress(SOUND["plain"], mtime=0)
SOUND |= {
    f"zip, {name}": zipped(SOUND["plain"], getattr(zipfile, f"ZIP_{name.upper()}"))
    for name in ("stored", "deflated", "bzip2", "lzma")
}


@SEEDED
@given(st.sampled_from([b"", b"PK\x03\x04", b"\x1f\x8b", b'{"cells":']), st.binary())
@example(b'{"cells":', b"9" * 5000 + b"}")
@example(b'{"cells":', b"1e" + b"9" * 30 + b"}")
@example(b'{"cells":', b'"\\udc00"}')
def test_any_bytes(start, rest):
    read(start + rest)


@SEEDED
@given(st.sampled_from(sorted(SOUND)), EDITS)
@example("zip, deflated", [(40, 4, b"")])
@example("zip, stored", [(7, 1, b"\x08"), (30, 1, b"\xff")])
@example("zip, bzip2", [(60, 1, b"\xff")])
@example("zip, lzma", [(60, 1, b"\xff")])
def test_a_damaged_log_in_any_form(form, edits):
    read(damaged(SOUND[form], edits))


@SEEDED
@given(TEXTS)
@example("&#" + "9" * 5000)
def test_a_logs_phrases_in_any_order(text):
    read(text)


@SEEDED
@given(DOCUMENTS)
def test_any_json_as_an_export_or_a_notebooks_output(document):
    read(json.dumps([{"timestamp": 1}, document]))
    read(json.dumps({"cells": [{"outputs": [document]}]}))


@SEEDED
@given(HEADERS.map("".join), TEXTS)
@example("a,b,c\tmessage", "")
def test_any_table(header, rows):
    read(f"{header}\n{rows}")


def test_a_notebook_that_nests_without_end_is_read_as_far_as_that_in_little_memory():
    start = SOUND["notebook"].removesuffix(b"}") + b', "metadata": '
    tracemalloc.start()
    try:
        (finding,) = findings(start + b"[" * 10_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert finding.cause == "input-path-wrong" and peak < 50 * 2**20
