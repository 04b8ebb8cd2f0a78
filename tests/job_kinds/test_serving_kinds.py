"""The commands on jobs whose settings come from a model, and not from their own request."""

import json
import zipfile

import pytest
from support.hosting import Endpoint, await_job, create_config, create_model
from support.jobs import unique
from support.server import wait_for

SECRET = "zork-0123456789"
PRINTS_ITS_SECRET = """
def model_fn(model_dir):
    print("I know", os.environ["DB_PASSPHRASE"], flush=True)

def transform_fn(model, body, content_type, accept):
    return "answer", "text/plain"
"""


def ended_transform_job(trainer, model):
    name = unique("transform")
    trainer.put("rows/a.csv", "1")
    trainer.sagemaker.create_transform_job(
        TransformJobName=name,
        ModelName=model,
        TransformInput={"DataSource": trainer.channel("input", "rows/")["DataSource"]},
        TransformOutput={"S3OutputPath": trainer.uri("answers")},
        TransformResources={"InstanceType": "ml.m5.large", "InstanceCount": 1},
        Tags=[{"Key": "note", "Value": "zork-in-a-tag"}],
    )
    await_job(trainer, "Transform", name, "Completed")
    return name


def deleted_endpoint(trainer, model):
    endpoint = Endpoint(trainer, create_config(trainer, model)).wait()
    endpoint.delete()
    wait_for(lambda: endpoint.statuses() == ["Stopped"])
    return endpoint.name


@pytest.mark.one_machine
@pytest.mark.parametrize(
    ("start", "member"),
    [(ended_transform_job, "TransformJobName"), (deleted_endpoint, "EndpointName")],
)
def test_an_ended_job_is_shown_bundled_and_entered_as_its_own_kind(
    trainer, tmp_path, start, member
):
    model = create_model(trainer, PRINTS_ITS_SECRET, "word", variables={"DB_PASSPHRASE": SECRET})
    name, cli = start(trainer, model), trainer.server.cli
    assert json.loads(cli("show", name, "--json").stdout)[member] == name

    cli("bundle", name, "-o", tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as bundle:
        files = {file: bundle.read(file).decode() for file in bundle.namelist()}
    assert member in json.loads(files["job.json"])
    assert "I know" in files["log.txt"]
    assert "zork" not in str(files)

    assert cli("shell", name, "--", "cat", "/opt/ml/model/word").stdout == "word"
