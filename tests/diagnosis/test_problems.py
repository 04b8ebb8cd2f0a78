"""What trainshed itself finds wrong is reported from its fields, whatever its words are."""

import runpy
from types import SimpleNamespace

import msgspec
import pytest
from support.sample_logs import BEGAN, FAILED, traceback

from trainshed.core.errors import UserError
from trainshed.core.events import Event, Fault, Stage
from trainshed.core.evidence import JobTraits, LocalRunFacts
from trainshed.core.findings import Cause, Finding
from trainshed.core.injected_paths import INJECTED_FOLDER
from trainshed.core.spec import JobKind
from trainshed.diagnosis.diagnose import diagnose
from trainshed.diagnosis.parsing.log import read_log
from trainshed.diagnosis.problems import finding_for
from trainshed.job_kinds.registry import KINDS


def test_an_errors_words_decide_neither_its_cause_nor_where_its_fix_starts():
    summary = "s3://b/No space left on device. CUDA out of memory.csv doesn't exist"
    error = UserError(summary, fix="Upload it. Then rerun.", cause=Cause.S3_OBJECT_MISSING)
    recorded = msgspec.json.encode(Fault.of(Stage.SETUP, error.problem))
    finding = finding_for(msgspec.json.decode(recorded, type=Event).problem)
    assert (finding.cause, finding.summary) == (Cause.S3_OBJECT_MISSING, summary)
    assert finding.fix == "Upload it. Then rerun."


def test_an_older_supervisors_fault_keeps_its_message():
    recorded = b'{"type":"fault","stage":"setup","message":"Bad. Mend it.","bad_input":true}'
    problem = msgspec.json.decode(recorded, type=Event).problem
    assert (problem.cause, problem.message) == (Cause.INVALID_REQUEST, "Bad. Mend it.")


@pytest.mark.parametrize(
    ("location", "file", "line"),
    [("a:b/train.py:58", "a:b/train.py", 58), ("run.sh", "run.sh", None), (None, None, None)],
)
def test_an_older_records_location_gives_its_file_and_line(location, file, line):
    stored = {"cause": "bad-data", "severity": "error", "confidence": "certain"}
    finding = msgspec.convert(stored | {"summary": "", "fix": "", "location": location}, Finding)
    assert (finding.file, finding.line, finding.location) == (file, line, location)


def test_the_launcher_names_only_causes_that_exist():
    names = runpy.run_path(str(INJECTED_FOLDER / "_trainshed/causes.py"))
    ids = {name: value for name, value in names.items() if name.isupper()}
    assert ids
    assert ids == {name: Cause[name] for name in ids}


NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory: 'rows.csv'"
NO_MODULE = "ModuleNotFoundError: No module named 'cv2'"
PROCESSING = KINDS[JobKind.PROCESSING].advice(
    SimpleNamespace(channels=[SimpleNamespace(path="/opt/ml/processing/in")])
)


@pytest.mark.parametrize(
    ("raised", "job", "own_image", "ending"),
    [
        (NO_FILE, JobTraits(), False, "os.environ['SM_CHANNEL_NAME']"),
        (NO_FILE, JobTraits(), True, "/opt/ml/input/data/NAME"),
        (NO_FILE, PROCESSING, True, "/opt/ml/processing/in"),
        (NO_FILE, JobTraits(serves=True), False, "model.tar.gz"),
        (NO_MODULE, JobTraits(), True, "opencv-python-headless to the image"),
        (NO_MODULE, PROCESSING, False, "only a FrameworkProcessor has a source_dir"),
    ],
)
def test_a_fix_suits_the_jobs_kind_and_image(raised, job, own_image, ending):
    evidence = read_log("\n".join([*BEGAN, *traceback(raised), *FAILED]))
    evidence.text = raised  # without the toolkit's lines, which would show that the image has it
    evidence.job, evidence.local = job, LocalRunFacts(own_image=own_image)
    assert diagnose(evidence)[0].fix.endswith(ending)
