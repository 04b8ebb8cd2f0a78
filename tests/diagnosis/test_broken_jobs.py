"""For each cause that can happen on a CPU: a job that really fails, and its fix."""

import json
from dataclasses import dataclass, field
from inspect import cleandoc

import pytest
from support.explaining import explain
from support.jobs import REGISTRY, SKLEARN, UNCHECKED, Trainer, merged
from support.server import wait_for

PYTORCH = f"{REGISTRY}/pytorch-training:2.3.0-cpu-py311"
TRANSFORMERS = f"{REGISTRY}/huggingface-pytorch-training:2.5.1-transformers4.49.0-gpu-py311"
SMALL = '[instance_types."ml.t3.medium"]\nmemory = "256MiB"\n[limits]\nstall_seconds = 2\n'
ON_SMALL = {"ResourceConfig": {"InstanceType": "ml.t3.medium"}}
TWO = {"ResourceConfig": {"InstanceCount": 2}}
DDP = {**TWO, "HyperParameters": {"sagemaker_torch_distributed_enabled": "true"}}
SAVE = "\nPath('/opt/ml/model/weights').write_text('trained')"
TORCH = """\
import torch, torch.distributed as dist
from torch import nn
"""


@dataclass
class Case:
    cause: str
    script: str
    says: str  # somewhere in the finding
    edit: tuple[str, str] = ("", "")  # the fix, in the script
    options: dict = field(default_factory=dict)
    change: dict = field(default_factory=dict)  # the fix, in the request
    status: str = "Failed"


def torch_case(cause, script, says, edit=("", ""), options=None, **rest):
    case = Case(cause, TORCH + script, says, edit, {"image": PYTORCH} | (options or {}), **rest)
    return pytest.param(case, marks=pytest.mark.heavy)


CASES = [
    Case(
        "host-out-of-memory",
        cleandoc("""
            held = []
            for _ in range(100): held.append(os.urandom(2**22))
        """),
        "held.append(os.urandom",
        options=ON_SMALL,
        change={"ResourceConfig": {"InstanceType": "ml.t3.large"}},
    ),
    Case(
        "shared-memory-exhausted",
        "os.posix_fallocate(os.open('/dev/shm/batch', os.O_CREAT | os.O_RDWR), 0, 200 * 2**20)",
        "/dev/shm is full",
        ("200 *", "20 *"),
        ON_SMALL,
    ),
    Case(
        "disk-full",
        cleandoc("""
            os.mkdir('/tmp/cache')
            file = os.open('/tmp/cache/a', os.O_CREAT | os.O_RDWR)
            os.posix_fallocate(file, 0, 1100 * 2**20)
        """),
        "/tmp/cache holds 1.1 GiB",
        options={"ResourceConfig": {"VolumeSizeInGB": 1}},
        change={"ResourceConfig": {"VolumeSizeInGB": 3}},
    ),
    Case(
        "read-only-path",
        "Path('/opt/ml/input/data/train/cache').touch()",
        "read-only",
        ("/opt/ml/input/data/train", "/tmp"),
        {"AlgorithmSpecification": {"TrainingInputMode": "FastFile"}},
    ),
    Case("missing-module", "import helpers", "named helpers", change={"files": {"helpers.py": ""}}),
    Case("version-mismatch", "import numpy; numpy.float(1)", "numpy", ("numpy.float(", "float(")),
    Case(
        "dependency-install-failed",
        "import joblib",
        "no release of joblib==999",
        options={"files": {"requirements.txt": "--no-index\njoblib==999"}},
        change={"files": {"requirements.txt": "--no-index\njoblib"}},
    ),
    Case(
        "entry-point-invalid",
        "",
        "LF line endings",
        options={"entry": "run.sh", "files": {"run.sh": b"#!/bin/bash\nset -e\r\ncd /tmp\r\n"}},
        change={
            "files": {
                "run.sh": cleandoc("""
                    #!/bin/bash
                    set -e
                    echo trained > /opt/ml/model/weights
                """)
            }
        },
    ),
    Case(
        "bad-arguments",
        "import argparse; p = argparse.ArgumentParser(); p.add_argument('--lr'); p.parse_args()",
        "--learning-rate",
        ("'--lr'", "'--learning-rate'"),
        {"HyperParameters": {"learning-rate": "0.1"}},
    ),
    Case(
        "input-path-wrong",
        "open('/opt/ml/input/data/train/data/rows.csv')",
        "use /opt/ml/input/data/train/rows.csv, which exists",
        ("train/data/", "train/"),
    ),
    Case(
        "input-path-wrong",
        "os.environ['SM_CHANNEL_TRAINING']",
        "the job's channels: train",
        ("TRAINING", "TRAIN"),
    ),
    Case(
        "s3-object-missing",
        "import boto3; boto3.client('s3').download_file(os.environ['B'], 'data/row.csv', '/tmp/a')",
        "404",
        ("row.csv", "rows.csv"),
    ),
    Case(
        "access-denied",
        cleandoc("""
            import boto3
            s3 = boto3.client('s3')
            s3.list_objects_v2(Bucket=os.environ['B'], ExpectedBucketOwner='999999999999')
        """),
        "Access Denied",
        ("999999999999", "123456789012"),
    ),
    Case(
        "image-unavailable",
        "pass",
        "[runtimes.",
        options={"image": "own:1"},
        change={"image": "example.com/own-mapped:1"},
    ),
    Case(
        "network-unreachable",
        "import urllib.request; urllib.request.urlopen('http://rows.invalid/rows.csv')",
        "enable_network_isolation is on",
        ("http://rows.invalid", "file:///opt/ml/input/data/train"),
        {"EnableNetworkIsolation": True},
    ),
    Case(
        "checkpoint-missing",
        """
if os.environ["SM_CURRENT_HOST"] == "algo-1": Path("/tmp/best.ckpt").touch(); sys.exit()
time.sleep(2); open("/tmp/best.ckpt")""",
        "/tmp/best.ckpt exists on algo-1, not on algo-2",
        (
            '== "algo-1": Path("/tmp/best.ckpt").touch(); sys.exit()',
            ': Path("/tmp/best.ckpt").touch()',
        ),
        TWO,
    ),
    Case(
        "artifact-too-large",
        "for n in range(5): Path(f'/opt/ml/model/checkpoint-{n}').write_bytes(bytes(999))",
        "5 so far",
        ("/opt/ml/model/checkpoint", "/tmp/checkpoint"),
        status="Completed",
    ),
    Case(
        "time-limit",
        "time.sleep(3)",
        "max_run",
        options={"StoppingCondition": {"MaxRuntimeInSeconds": 1}},
        change={"StoppingCondition": {"MaxRuntimeInSeconds": 600}},
        status="Stopped",
    ),
    Case(
        "shape-mismatch",
        "from sklearn.linear_model import Ridge; Ridge().fit([[1], [2]], [1])",
        "inconsistent numbers of samples",
        (", [1])", ", [1, 2])"),
    ),
    Case(
        "label-out-of-range",
        "from sklearn.preprocessing import LabelEncoder as E; E().fit([0, 1]).transform([2])",
        "unseen labels",
        ("fit([0, 1])", "fit([0, 1, 2])"),
    ),
    Case(
        "numeric-divergence",
        cleandoc("""
            w = 1.0
            for step in range(400):
                w -= 100 * 2 * w
                print(f'step {step} loss={w * w}')
        """),
        "loss=nan",
        ("100 *", "0.1 *"),
        status="Completed",
    ),
    Case(
        "bad-data",
        "import pandas; pandas.read_csv('/opt/ml/input/data/train/rows.csv')",
        "encoding=",
        (".csv')", ".csv', encoding='latin-1')"),
    ),
    Case(
        "script-error",
        cleandoc("""
            rows = []
            sum(rows) / len(rows)
        """),
        "sum(rows) / len(rows)",
        ("[]", "[1]"),
    ),
    Case(
        "script-error",
        cleandoc("""
            import ctypes
            ctypes.string_at(0)
        """),
        "train.py:",
        ("at(0)", "at(b'a')"),
    ),
    Case(
        "script-error",
        cleandoc("""
            os.system('python -c "1 / 0"')
            sys.exit()
        """),
        "counts as Completed",
        ("1 / 0\"')\nsys.exit()", "1 / 1\"')"),
        status="Completed",
    ),
    Case("model-not-saved", "sys.exit()", "SM_MODEL_DIR", ("sys.exit()", ""), status="Completed"),
    torch_case(
        "distributed-misconfigured",
        "dist.init_process_group('gloo')",
        "torch_distributed",
        change=DDP,
    ),
    torch_case(
        "collective-timeout",
        cleandoc("""
            from datetime import timedelta
            dist.init_process_group('gloo')
            group = dist.new_group(timeout=timedelta(seconds=5))
            if dist.get_rank(): time.sleep(999)
            dist.all_reduce(torch.ones(1), group=group)
        """),
        "same collectives",
        ("time.sleep(999)", "pass"),
        DDP,
    ),
    torch_case(
        "shape-mismatch",
        cleandoc("""
            dist.init_process_group('gloo')
            nn.Linear(2, 1)(torch.ones(1, 2 + dist.get_rank())); dist.barrier()
        """),
        "algo-2",
        (" + dist.get_rank()", ""),
        DDP,
    ),
    torch_case(
        "checkpoint-incompatible",
        "nn.Linear(2, 3).load_state_dict(nn.Linear(2, 4).state_dict())",
        "size mismatch",
        ("(2, 3)", "(2, 4)"),
    ),
    torch_case("gpu-unavailable", "torch.ones(1).cuda()", "has no GPU", (".cuda()", "")),
    torch_case(
        "device-mismatch",
        "nn.Linear(1, 1, device='meta').to('cpu')",
        "never loaded",
        (", device='meta'", ""),
    ),
    torch_case(
        "label-out-of-range",
        "nn.CrossEntropyLoss()(torch.ones(1, 2), torch.tensor([2]))",
        "num_labels",
        ("ones(1, 2)", "ones(1, 3)"),
    ),
    torch_case(
        "hub-access-refused",
        """
import http.server, threading
class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["Authorization"] else 401)
        if not self.headers["Authorization"]: self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers(); self.wfile.write(b'{"id": "lab/gated"}')
hub = http.server.HTTPServer(("127.0.0.1", 8000), Hub)
threading.Thread(target=hub.serve_forever, daemon=True).start()
import huggingface_hub
huggingface_hub.HfApi("http://127.0.0.1:8000").model_info("lab/gated")""",
        "HF_TOKEN",
        options={"image": TRANSFORMERS},
        change={"Environment": {"HF_TOKEN": "granted"}},
    ),
]


@pytest.fixture(scope="module")
def small_server(module_server):
    module_server.configure(SMALL)
    return module_server


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.cause)
def test_a_broken_job_is_diagnosed_and_its_fix_works(small_server, case):
    trainer = Trainer(small_server)
    trainer.put("data/rows.csv", "name\ncafé".encode("latin-1"))
    base = merged(UNCHECKED, {"image": SKLEARN, "Environment": {"B": trainer.bucket}})
    options = merged(base | {"InputDataConfig": [trainer.channel("train", "data")]}, case.options)
    script = case.script and case.script + SAVE
    job = trainer.run(script, case.status, **options)
    first = explain(small_server, job.name)[0]
    assert first["cause"] == case.cause, job.log()
    assert case.says in json.dumps(first)
    assert f"[trainshed] {case.cause}  " in job.log()
    if case.status == "Failed":
        assert job.reason.partition(": ")[2].startswith(f"{case.cause}: ")
    if case.status == "Failed" and job.reason.startswith("AlgorithmError"):
        # The same cause from the bare text, as if the job had run on AWS.
        printed = small_server.cli("logs", job.name).stdout.splitlines()
        text = "\n".join(line for line in printed if "[trainshed]" not in line)
        assert explain(small_server, "-", input=text)[0]["cause"] == case.cause
    fixed = trainer.run(script.replace(*case.edit), **merged(options, case.change))
    assert explain(small_server, fixed.name) == []


def test_out_of_memory_names_the_line_the_growth_the_input_and_a_larger_instance(small_server):
    trainer = Trainer(small_server)
    trainer.put("data/rows", bytes(2**20))
    script = cleandoc("""
        def load(): return [os.urandom(2**22) for _ in range(200)]
        load()
    """)
    channels = [trainer.channel("train", "data")]
    job = trainer.run(script, "Failed", InputDataConfig=channels, **ON_SMALL)
    (finding,) = explain(small_server, job.name)
    assert (finding["confidence"], finding["host"]) == ("certain", "algo-1")
    assert finding["location"] == "train.py:7"
    assert "a second" in finding["evidence"][0]
    assert finding["evidence"][1] == 'channel "train" holds 1.0 MiB'
    assert finding["fix"].endswith("or use ml.t3.large (8.0 GiB)")
    assert job.reason.startswith("ClientError: host-out-of-memory: algo-1 ran out of memory")


def test_a_hang_shows_which_rank_waits_where_while_the_job_runs(small_server):
    script = """
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 0:
            MPI.COMM_WORLD.Barrier()
        time.sleep(999)
    """
    job = Trainer(small_server).start(
        script, HyperParameters={"sagemaker_mpi_enabled": "true"}, **TWO
    )
    waits = ["rank 0 (algo-1) waits at train.py:10", "rank 1 (algo-2) waits at train.py:11"]
    wait_for(lambda: [sorted(f["evidence"]) for f in explain(small_server, job.name)] == [waits])
    assert all(line in job.log() for line in waits)
    assert explain(small_server, job.stop().name)[0]["cause"] == "collective-timeout"


def test_memory_near_its_limit_is_warned_of_while_the_job_runs(small_server):
    job = Trainer(small_server).start("held = os.urandom(220 * 2**20); sleep_forever()", **ON_SMALL)
    job.wait_for_line("host-out-of-memory  (warning) algo-1 is using")
    assert [finding["severity"] for finding in explain(small_server, job.name)] == ["warning"]
    job.stop()


@pytest.mark.parametrize(
    ("script", "ours"),
    [
        ("os.rename('/opt/ml/input/data/train/a', '/opt/ml/input/data/train/b')", True),
        ("Path('/usr/local/cache').touch()", True),
        ("import horovod", True),
        ("os.rename('/opt/ml/input/data/train/a', '/opt/ml/model/a')", False),
        ("import something_else", False),
    ],
)
def test_failures_that_aws_would_not_have_are_told_apart(trainer, script, ours):
    trainer.put("data/a/rows", b"")
    channels = [trainer.channel("train", "data")]
    job = trainer.run(script, "Failed", InputDataConfig=channels, **UNCHECKED)
    assert explain(trainer.server, job.name)[0]["only_here"] is ours
    assert ("only on this machine" in job.reason) is ours


def test_a_healthy_job_that_prints_alarming_things_has_no_finding(trainer):
    script = """
import traceback
print("Best loss: inf"); print("step 1 loss=nan"); print("step 2 loss=0.3")
for attempt in ("import apex", "open('/opt/ml/checkpoints/last.pt')"):
    try: exec(attempt)
    except Exception: traceback.print_exc()
print("starting from scratch")"""
    findings = explain(trainer.server, trainer.run(script + SAVE).name)
    assert [finding for finding in findings if finding["severity"] == "error"] == []
    assert "numeric-divergence" not in str(findings)


def test_a_failure_file_is_kept_beside_the_cause(trainer):
    script = cleandoc("""
        Path('/opt/ml/output/failure').write_text('stage 2 broke')
        import absent
    """)
    reason = trainer.run(script, "Failed", **UNCHECKED).reason
    assert reason.startswith("AlgorithmError: stage 2 broke\nmissing-module: ")


def test_a_refused_request_is_explained_from_its_message(trainer):
    message = trainer.refusal(RoleArn="not an arn, but long enough")
    assert explain(trainer.server, "-", input=message)[0]["cause"] == "invalid-request"
