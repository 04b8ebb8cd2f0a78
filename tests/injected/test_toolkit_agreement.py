"""Our launcher against AWS's sagemaker-training, each run as a job with the same request."""

import json
import random
import subprocess
import sys
import tarfile

import pytest
from filelock import FileLock
from support.jobs import Trainer, merged
from support.server import CACHE

TOOLKIT = "sagemaker_training-5.1.4"
SCRIPT = "report(argv=sys.argv, cwd=os.getcwd(), environment=dict(os.environ))"
COMPARED = ("SM_", "SAGEMAKER_", "CURRENT_HOST")
VALUES = [
    *("1", "1e3", "-0.5", "007", "true", "False", "null", '""', '"quoted"', "bare", "two words"),
    *('[1, "a", true]', '{"b": true, "a": [1]}', "é ✓", "a=b", "--flag", "$HOME `x`", "it's"),
]
KEYS = ["n", "epochs", "batch-size", "Mixed_Case", "a.b", "model_dir", "sagemaker_own", "x1"]


@pytest.fixture(scope="module")
def toolkit_folder():
    """Only its Python is needed, so it is unpacked and not built."""
    folder = CACHE / "toolkit"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / TOOLKIT).exists():
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
            subprocess.run([*download, TOOLKIT.replace("-", "==")], check=True)
            with tarfile.open(folder / f"{TOOLKIT}.tar.gz") as archive:
                archive.extractall(folder, filter="data")
        (folder / TOOLKIT / "src/gethostname.py").touch()  # its C part, which only MPI uses
    return folder / TOOLKIT / "src"


def seeded_hyperparameters(seed):
    chooser = random.Random(seed)
    return {key: chooser.choice(VALUES) for key in chooser.sample(KEYS, 6)}


GROUPS = [
    {"InstanceType": "ml.m5.large", "InstanceCount": 1, "InstanceGroupName": "data"},
    {"InstanceType": "ml.c5.xlarge", "InstanceCount": 2, "InstanceGroupName": "train"},
]
CASES = {
    "every value": {"HyperParameters": {f"p{n}": value for n, value in enumerate(VALUES)}},
    "seed 1": {"HyperParameters": seeded_hyperparameters(1)},
    "two hosts": {
        "HyperParameters": seeded_hyperparameters(2),
        "ResourceConfig": {"InstanceCount": 2},
    },
    "as the SDK sends": {
        "HyperParameters": {
            "sagemaker_container_log_level": "30",
            "sagemaker_job_name": '"named"',
            "sagemaker_region": '"eu-west-1"',
            "sagemaker_instance_type": '"ml.m5.large"',
            "_tuning_objective_metric": "loss",
        }
    },
    "groups": {
        "ResourceConfig": {"InstanceType": None, "InstanceCount": None, "InstanceGroups": GROUPS}
    },
}


def test_scripts_get_the_same_arguments_and_variables(new_server, toolkit_folder):
    # The toolkit counts the machine's CPUs, so no instance type may have fewer.
    sizes = "".join(f'[instance_types."{g["InstanceType"]}"]\nvcpus = 9999\n' for g in GROUPS)
    trainer = Trainer(new_server(f'{sizes}[file_systems.fs-0123456789]\npath = "{toolkit_folder}"'))
    trainer.put("data/a", b"")
    system = {"FileSystemId": "fs-0123456789", "FileSystemAccessMode": "ro", "DirectoryPath": "/"}
    channels = [
        trainer.channel("train-set", "data", ContentType="text/csv"),
        trainer.channel("B", "data", {"S3DataDistributionType": "ShardedByS3Key"}),
        {
            "ChannelName": "toolkit",
            "DataSource": {"FileSystemDataSource": system | {"FileSystemType": "EFS"}},
        },
    ]
    start = "import sys; sys.path.append('/opt/ml/input/data/toolkit'); "
    start += "from sagemaker_training import trainer; trainer.train()"
    for case, changes in CASES.items():
        request = trainer.request(SCRIPT, InputDataConfig=channels, **changes)
        ours = seen(trainer.submit(request).wait())
        trainer.sagemaker.delete_training_job(TrainingJobName=request["TrainingJobName"])
        entry = {"AlgorithmSpecification": {"ContainerEntrypoint": ["python", "-c", start]}}
        theirs = seen(trainer.submit(merged(request, entry)).wait())
        assert ours.keys() == theirs.keys()
        for host in theirs:
            assert ours[host] == theirs[host], case
        assert len(ours["algo-1"]["SM_TRAINING_ENV"]) == 37


def seen(job):
    hosts = {}
    for report in job.reports():
        variables = {k: v for k, v in report["environment"].items() if k.startswith(COMPARED)}
        variables["SM_TRAINING_ENV"] = json.loads(variables["SM_TRAINING_ENV"])
        first_path = report["environment"]["PYTHONPATH"].split(":")[0]
        others = {"argv": report["argv"], "cwd": report["cwd"], "path": first_path}
        hosts[variables["SM_CURRENT_HOST"]] = variables | others
    return hosts
