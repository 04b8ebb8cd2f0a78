import json
import random

import pytest
from support.sample_logs import BEGAN, FAILED, FORMS, STEPS, SUCCEEDED, cause, findings, traceback
from support.server import Server

ERRORS = {
    "IndexError: Target 3 is out of bounds.": "label-out-of-range",
    "ModuleNotFoundError: No module named 'timm'": "missing-module",
    "AssertionError": "script-error",
}
OUT_OF_MEMORY = "torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
LOST_PEER = "RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer"
TIMED_OUT = "[E ProcessGroupNCCL.cpp:828] [Rank 0] Watchdog caught collective operation timeout"


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cause_and_line(form, error):
    (finding,) = findings(FORMS[form]([*BEGAN, *STEPS, *traceback(error), *FAILED]))
    assert (finding.cause, finding.location) == (ERRORS[error], "fit.py:41")


def test_interleaved_hosts_are_kept_apart_and_echoes_set_aside():
    echo = [f"algo-1 | {line}" for line in [TIMED_OUT, *traceback(LOST_PEER)]]
    root = [f"algo-2 | {line}" for line in ["", *traceback("KeyError: 'SM_CHANNEL_TEST'")]]
    mixed = [line for pair in zip(echo, root, strict=True) for line in pair]
    (finding,) = findings([*BEGAN, *mixed, *FAILED])
    assert (finding.cause, finding.host) == ("input-path-wrong", "algo-2")
    assert "the errors of algo-1 are echoes of this one" in finding.evidence


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([*traceback(OUT_OF_MEMORY, "probe"), *STEPS, *traceback("KeyError: 3")], "script-error"),
        (
            [
                *traceback("ImportError: apex", "setup"),
                "using torch",
                *traceback("OSError: [Errno 28] No space left on device"),
            ],
            "disk-full",
        ),
        (
            [
                "Loss.cu:250: Assertion `t >= 0 && t < n_classes` failed.",
                *traceback("RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED"),
            ],
            "label-out-of-range",
        ),
        (
            [
                *traceback(OUT_OF_MEMORY),
                "During handling of the above exception, another exception occurred:",
                *traceback("NameError: name 'log' is not defined"),
            ],
            "gpu-out-of-memory",
        ),
        (
            [
                *traceback("RuntimeError: Caught OSError in DataLoader worker process 0."),
                "Original " + traceback("")[0],
                *traceback("OSError: image file is truncated")[1:],
            ],
            "bad-data",
        ),
        (
            [
                *traceback("ValueError: in user code:"),
                '    File "keras/losses.py", line 1, in call',
                "        return loss(y)",
                "    ValueError: Shapes (8, 1) and (8, 3) are incompatible",
            ],
            "shape-mismatch",
        ),
        ([TIMED_OUT, "  exitcode  : -9 (pid: 51)"], "host-out-of-memory"),
        ([TIMED_OUT], "collective-timeout"),
        (["Found no NVIDIA driver on your system.", *traceback("")[:3]], "gpu-unavailable"),
        (["Found 0 images", *traceback("ZeroDivisionError: division by zero")], "input-path-wrong"),
        (
            [
                "WARNING: Retrying (Retry(total=0)) after ConnectTimeoutError",
                "ERROR: No matching distribution found for timm",
            ],
            "network-unreachable",
        ),
        (["ERROR: No matching distribution found for timm"], "dependency-install-failed"),
        (
            ["step 6 loss=nan", "step 7 loss=nan", *traceback("ValueError: Input contains NaN")],
            "numeric-divergence",
        ),
        (traceback("ValueError: Input contains NaN"), "bad-data"),
        (
            [
                "Fatal Python error: Bus error",
                "",
                "Current thread 0x7f (most recent call first):",
                '  File "fit.py", line 2 in <module>',
            ],
            "shared-memory-exhausted",
        ),
    ],
)
def test_the_root_cause_is_chosen_over_what_surrounds_it(lines, expected):
    assert cause([*BEGAN, *lines, *FAILED]) == expected


@pytest.mark.parametrize(
    ("error", "library", "expected"),
    [
        (
            "RuntimeError: nproc 8 exceeds the device count of this node",
            "own/a.py",
            "distributed-misconfigured",
        ),
        ("own.Refused: the header of record 7 is corrupt", "own/a.py", "bad-data"),
        ("KeyError: 'depth'", "toolkit/hyperparameter_validation.py", "bad-arguments"),
        ("NameError: name 'checkpoint' is not defined", "own/a.py", "script-error"),
        ("RuntimeError: it went wrong", "own/a.py", "script-error"),
    ],
)
def test_an_unknown_error_is_placed_by_its_words_or_its_library(error, library, expected):
    (finding,) = findings([*BEGAN, *traceback(error, library=library), *FAILED])
    assert finding.cause == expected
    assert expected == "script-error" or finding.confidence == "possible"


NOISE = [
    "WARNING: Retrying (Retry(total=4)) after ConnectTimeoutError",
    "E tensorflow/cuda_driver.cc:271] failed call to cuInit: no CUDA-capable device is detected",
    "sample 7: 'No space left on device' -> storage",
    *traceback(OUT_OF_MEMORY, "probe"),
    "halving the batch size",
    "step 0 loss=nan",
    *STEPS,
]


@pytest.mark.parametrize("ending", [SUCCEEDED, []], ids=["completed", "still running"])
@pytest.mark.parametrize("form", ["plain", "mpi", "csv", "notebook"])
def test_a_healthy_job_full_of_alarms_has_no_error(form, ending):
    assert cause(FORMS[form]([*BEGAN, *NOISE, *ending])) is None


def test_a_notebooks_own_traceback_can_be_the_failure():
    notebook = [
        "ResourceLimitExceeded          Traceback (most recent call last)",
        "File ~/lib/python3.10/site-packages/sagemaker/estimator.py:13, in EstimatorBase.fit(self)",
        "ResourceLimitExceeded: An error occurred (ResourceLimitExceeded) when calling it",
    ]
    assert cause(notebook) == "quota-or-capacity"


def test_an_error_at_exit_does_not_spoil_a_completed_job():
    at_exit = ["Exception ignored in: <function Pool.__del__>", *traceback("OSError: [Errno 9]")]
    assert cause([*BEGAN, *STEPS, *at_exit, *SUCCEEDED]) is None
    caught = [*traceback("ModuleNotFoundError: No module named 'seaborn'", "plot"), "all written"]
    assert cause([*BEGAN, *STEPS, *caught, *SUCCEEDED]) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ([*BEGAN, *NOISE, *FAILED], "host-out-of-memory"),
        (
            "Error for Training job a: Failed. Reason: AlgorithmError: , exit code: 1",
            "script-error",
        ),
        ([*BEGAN, *traceback("")[:3]], "script-error"),
    ],
)
def test_thin_evidence_is_called_thin(text, expected):
    (finding,) = findings(text)
    assert (finding.cause, finding.confidence) == (expected, "possible")
    assert any(place in finding.fix for place in ("CloudWatch", "log"))


def test_a_cause_in_the_middle_of_a_long_log_is_found():
    waiting = [f"[rank0]: still waiting for the others, try {n}" for n in range(60_000)]
    root = [f"[rank1]: {line}" for line in traceback(OUT_OF_MEMORY)]
    assert (
        cause([*BEGAN, *STEPS * 50_000, *root, *waiting, TIMED_OUT, *FAILED]) == "gpu-out-of-memory"
    )


def test_no_mangling_of_a_log_makes_the_reader_crash():
    chooser = random.Random(0)
    lines = [*BEGAN, *NOISE, *traceback(LOST_PEER), *FAILED]
    for form in list(FORMS.values()) * 4:
        shaped = form(chooser.sample(lines, len(lines)))
        if not isinstance(shaped, bytes):
            text = "\n".join(shaped) if isinstance(shaped, list) else shaped
            cuts = sorted(chooser.sample(range(len(text)), 2))
            mangled = "x" + text[: cuts[0]] + chooser.choice('"\\\r\x1b{[,') + text[cuts[1] :]
            assert all(finding.summary and finding.fix for finding in findings(mangled))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "is empty"),
        (random.Random(0).randbytes(9999), "isn't UTF-8 text"),
        ("Traceback".encode("utf-16"), "save it again as UTF-8"),
        (b"\x1f\x8b\x08 not really", "can't be unpacked"),
        (b'{"cells": []}', "no saved output"),
    ],
    ids=["empty", "binary", "utf-16", "bad gzip", "bare notebook"],
)
def test_a_file_that_is_no_log_gets_a_clear_message(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content)
    result = Server(tmp_path / "home").cli("explain", tmp_path / "log", check=False)
    assert (result.returncode, message in result.stderr) == (1, True)


def test_explain_reads_stdin_without_a_server_and_prints_the_promised_json(tmp_path):
    idle = Server(tmp_path)
    log = "\n".join(traceback("ModuleNotFoundError: No module named 'cv2'\x1b[2J"))
    (finding,) = json.loads(idle.cli("explain", "-", "--json", input=log).stdout)["findings"]
    assert finding.items() >= {"severity": "error", "confidence": "certain", "host": None}.items()
    assert finding["fix"] == "add opencv-python-headless to requirements.txt in source_dir"
    assert "where   fit.py:41  run(secret_sauce)" in idle.cli("explain", "-", input=log).stdout
    assert "shows no failure" in idle.cli("explain", "-", input="hello").stdout
    assert not (tmp_path / "server.json").exists()


@pytest.mark.parametrize("code", [[], ["    raise Boom(3)", "Epoch: 4"]])
def test_an_exception_named_by_one_word_is_read(code):
    lines = ["Traceback (most recent call last):", '  File "a.py", line 2, in f', *code, "Boom: 3"]
    assert "raised Boom: 3" in findings("\n".join([*lines, *FAILED]))[0].summary
