"""A name never leads to another job, or to another job's files."""

import io
import json
import tarfile

from support.hosting import await_job, create_config, create_model
from support.jobs import ROLE, refusal, unique
from support.server import wait_for

SAVE = "Path('/opt/ml/model/w').write_text('old')"


def test_a_command_that_destroys_takes_an_exact_name(trainer):
    cli, stem = trainer.server.cli, unique("run")
    trainer.run("pass", TrainingJobName=f"{stem}-1")
    other = trainer.start("sleep_forever()", TrainingJobName=f"{stem}-10").wait_for_line()
    cli("rm", "--artifacts", f"{stem}-1")
    for command in (["rm", "--force", "--artifacts"], ["stop"], ["interrupt"]):
        refused = cli(*command, f"{stem}-1", check=False)
        assert refused.returncode == 1 and f"Did you mean {other.name}" in refused.stderr
    assert f"The last job is {other.name}" in cli("rm", "--force", "last", check=False).stderr
    assert other.describe()["TrainingJobStatus"] == "InProgress"
    assert f"{other.name} is Stopped" in cli("stop", "last").stdout


def test_a_new_job_is_not_handed_the_files_of_a_deleted_one_of_its_name(trainer):
    cli, name = trainer.server.cli, unique("exp")
    options = {
        "TrainingJobName": name,
        "HyperParameters": {"model_dir": json.dumps(trainer.uri(f"out/{name}/model"))},
        "TensorBoardOutputConfig": {"S3OutputPath": trainer.uri("board")},
    }
    trainer.run(f"{SAVE}; Path('/opt/ml/output/tensorboard/events').write_text('1')", **options)
    trainer.put(f"out/{name}/model/checkpoint", b"1")
    cli("rm", name)
    again = trainer.run("pass", **options)
    assert f"have moved to {trainer.uri(f'out/{name}/earlier-1/')}" in again.log()
    cli("rm", "--artifacts", name)
    assert trainer.keys("board") == [f"board/{name}/earlier-1/tensorboard-output/events"]
    kept = [f"out/{name}/earlier-1/{key}" for key in ("model/checkpoint", "output/model.tar.gz")]
    assert trainer.keys("out") == kept
    with tarfile.open(fileobj=io.BytesIO(trainer.get(kept[1]))) as model:
        assert model.extractfile("w").read() == b"old"


def test_a_name_in_use_or_a_model_that_is_an_input_is_not_moved(trainer):
    first = trainer.run(SAVE)
    model = f"out/{first.name}/output/model.tar.gz"
    request = trainer.request("pass", TrainingJobName=first.name)
    assert "ResourceInUse" in refusal(trainer.submit, request)
    trainer.server.cli("rm", first.name)
    request["InputDataConfig"] = [trainer.channel("start", model)]
    assert "earlier job named" in refusal(trainer.submit, request)
    assert trainer.keys("out") == [model]


def test_rm_artifacts_spares_other_files_in_the_jobs_folder(trainer):
    outer = trainer.run(SAVE)
    folder = f"out/{outer.name}/output"
    inner = trainer.run(SAVE, OutputDataConfig={"S3OutputPath": trainer.uri(folder)})
    trainer.put(f"{folder}/notes.txt", b"mine")
    trainer.server.cli("rm", "--artifacts", outer.name)
    assert trainer.keys("out") == [
        f"{folder}/{inner.name}/output/model.tar.gz",
        f"{folder}/notes.txt",
    ]


def test_a_processing_jobs_results_are_its_own_and_a_shared_name_needs_its_kind(trainer):
    endpoint_config = create_config(trainer, create_model(trainer))
    name, cli = unique("shared"), trainer.server.cli
    trainer.put("results/earlier.txt", b"1")
    output = {"S3Uri": trainer.uri("results"), "LocalPath": "/opt/ml/processing/out"}
    trainer.sagemaker.create_processing_job(
        ProcessingJobName=name,
        RoleArn=ROLE,
        AppSpecification={
            "ImageUri": "mapped",
            "ContainerEntrypoint": ["touch", "/opt/ml/processing/out/own.txt"],
        },
        ProcessingResources={
            "ClusterConfig": {
                "InstanceType": "ml.m5.large",
                "InstanceCount": 1,
                "VolumeSizeInGB": 1,
            }
        },
        ProcessingOutputConfig={
            "Outputs": [{"OutputName": "out", "S3Output": output | {"S3UploadMode": "EndOfJob"}}]
        },
    )
    await_job(trainer, "Processing", name, "Completed")
    shown = cli("show", name).stdout
    assert "own.txt" in shown and "earlier.txt" not in shown
    trainer.sagemaker.create_endpoint(EndpointName=name, EndpointConfigName=endpoint_config)
    wait_for(lambda: f"{name}.endpoint-1" in cli("ls", name, "--json").stdout)
    assert f"Give {name}.processing or {name}.endpoint" in cli("rm", name, check=False).stderr
    cli("rm", "--force", f"{name}.endpoint")
    assert cli("rm", name).stdout == f"Deleted {name}.processing.\n"
