"""Made-up logs, and the forms in which people have them."""

import csv
import gzip
import io
import json

from trainshed.diagnosis.diagnose import diagnose
from trainshed.diagnosis.parsing.files import read_text
from trainshed.diagnosis.parsing.log import read_log

TOOLKIT = "2025-03-01 10:00:00,000 sagemaker-training-toolkit"
BEGAN = [f"{TOOLKIT} INFO     Invoking user script", 'SM_CHANNELS=["train"]']
FAILED = [f"{TOOLKIT} ERROR    ExecuteUserScriptError:", 'Command "python fit.py"']
SUCCEEDED = [f"{TOOLKIT} INFO     Reporting training SUCCESS"]
STEPS = [f"step {number} loss=0.{9 - number}" for number in range(5)]


def traceback(error, top="<module>", library="torch/nn/functional.py"):
    return [
        "Traceback (most recent call last):",
        f'  File "/opt/ml/code/fit.py", line 41, in {top}',
        "    run(secret_sauce)",
        f'  File "/opt/conda/lib/python3.10/site-packages/{library}", line 9, in call',
        "    return inner()",
        *error.split("\n"),
    ]


def findings(content):
    content = "\n".join(content) if isinstance(content, list) else content
    content = content.encode() if isinstance(content, str) else content
    return diagnose(read_log(read_text(io.BufferedReader(io.BytesIO(content)), "log")))


def cause(content):
    return next((str(f.cause) for f in findings(content) if f.severity == "error"), None)


def _prefixed(prefix):
    return lambda lines: [prefix.format(n=number) + line for number, line in enumerate(lines)]


def _events(lines):
    return [{"timestamp": 1740823200000 + n, "message": line} for n, line in enumerate(lines)]


def _csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def _notebook(lines):
    output = {"output_type": "stream", "text": [f"{line}\n" for line in lines]}
    source = ["raise MemoryError('only source')"]
    return json.dumps({"cells": [{"source": source, "outputs": [output]}], "nbformat": 4})


def _reason(lines, joiner):
    return "AlgorithmError: ExecuteUserScriptError:" + joiner + joiner.join(lines[-8:-2])


FORMS = {
    "plain": lambda lines: lines,
    "windows": lambda lines: "\ufeff" + "\r\n\r\n".join(lines),
    "old mac": lambda lines: "\r".join(lines),
    "gzip": lambda lines: gzip.compress("\n".join(lines).encode()),
    "colours": lambda lines: [f"\x1b[34m{line}\x1b[0m" for line in lines],
    "colours without escapes": lambda lines: [f"[34m{line}[0m" for line in lines],
    "progress bar": lambda lines: [
        f"#015 10%|#   | 1/10#033[A{line}" if "Traceback" in line else line for line in lines
    ],
    "console": _prefixed("2025-03-01T10:00:{n:02}.000Z\t"),
    "aws logs tail": _prefixed("2025-03-01T10:00:{n:02}.000000+00:00 job/algo-1-1740823200 "),
    "mpi": _prefixed("[1,mpirank:0,algo-1]<stderr>:"),
    "old mpi": _prefixed("[1,3]<stdout>:"),
    "torchrun": _prefixed("[rank2]: "),
    "local mode": _prefixed("algo-1-x7k2p | "),
    "unknown prefix": _prefixed("[pipeline 10:00:{n:02}] task fit >> "),
    "forum": lambda lines: [
        "> " + line.replace('"', "\u201d").replace("'", "\u2019") for line in lines
    ],
    "csv": lambda lines: _csv([("timestamp", "message"), *(e.values() for e in _events(lines))]),
    "csv from a spreadsheet": lambda lines: _csv(
        [("Message", "Timestamp"), *((line, n) for n, line in enumerate(lines))], delimiter=";"
    ),
    "insights, newest first": lambda lines: json.dumps(
        [{"@timestamp": f"2025-03-01 10:00:{n:02}", "@message": t} for n, t in enumerate(lines)][
            ::-1
        ]
    ),
    "json": lambda lines: json.dumps({"events": _events(lines)}, indent=2),
    "json, cut off": lambda lines: json.dumps({"events": _events(lines)})[:-30],
    "json lines": lambda lines: [json.dumps(event) for event in _events(lines)],
    "notebook": _notebook,
    "describe": lambda lines: json.dumps(
        {"TrainingJobStatus": "Failed", "FailureReason": _reason(lines, "\n")}, indent=4
    ),
    "describe, as a dict": lambda lines: repr({"FailureReason": _reason(lines, "\n")}),
    "exception on one line": lambda lines: (
        "UnexpectedStatusException: Error for Training job a: Failed. Reason: "
        + _reason(lines, " ")
    ),
}
