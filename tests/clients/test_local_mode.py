"""Code written for the SDKs' local mode, with no Docker to be had."""

import io
import json
import socket
import tarfile

from support.clients import SDK3, launch_with

BEGINNING = """
import os, sagemaker, trainshed
from sagemaker.local import LocalSession
from sagemaker.sklearn import SKLearn, SKLearnModel

usual = dict(image_uri="mapped", role="arn:aws:iam::<ACCOUNT>:role/dummy")
"""
SCRIPT = """
import os, pathlib, sys

def model_fn(folder):
    return int(pathlib.Path(folder, "factor").read_text())

def predict_fn(rows, factor):
    print("asked about", len(rows))
    return rows.sum(axis=1) * factor

if __name__ == "__main__":
    data = pathlib.Path(os.environ["SM_CHANNEL_TRAIN"])
    print("sees", sorted(os.listdir(data)))
    if "--divisor" in sys.argv:
        import absent_module
    pathlib.Path("/opt/ml/model/factor").write_text((data / "factor").read_text())
    pathlib.Path("/opt/ml/output/data/report").write_text("fine")
"""
FILES = {
    "code/train.py": SCRIPT,
    "data/factor": "3",
    "data/more/beside": "",
    "rows/a.csv": "1,1\n2,2\n",
}
WITH_LOCAL_CODE = """
import urllib.request
session = LocalSession()
session.config = {"local": {"local_code": True, "serving_port": PORT}}
estimator = SKLearn(
    "train.py", source_dir="code", instance_type="local", sagemaker_session=session, **usual
)
estimator.fit({"train": "file://./data/factor"}, job_name="my_local_job")
print("first", os.path.isfile(estimator.model_data[len("file://"):]))

open("data/factor", "w").write("5")
estimator.output_path = "file://out"
estimator.fit({"train": "file://data"}, job_name="my_local_job")
predictor = estimator.deploy(1, "local", endpoint_name="local-one")
print("predicted", predictor.predict([[1, 2]]))
request = urllib.request.Request(
    "http://localhost:PORT/invocations", b"[[2, 2]]", {"Content-Type": "application/json"}
)
print("posted", urllib.request.urlopen(request).read())
predictor.delete_endpoint()

transformer = estimator.transformer(1, "local", output_path="file:./scored", accept="text/csv")
transformer.transform("file://rows", content_type="text/csv", split_type="Line")

os.mkdir("loose")
open("loose/factor", "w").write("7")
model = SKLearnModel(
    "file://loose/factor",
    entry_point="train.py",
    source_dir="code",
    sagemaker_session=session,
    **usual,
)
print("loose", model.deploy(1, "local", endpoint_name="local-left").predict([[1, 2]]))
"""
THROUGH_S3 = """
from sagemaker.processing import ProcessingInput, ProcessingOutput, ScriptProcessor
estimator = SKLearn(
    "code/train.py", instance_type="local_gpu", output_path="s3://BUCKET/out", **usual
)
estimator.fit({"train": "file://data"})
print("model at", estimator.model_data)

estimator.set_hyperparameters(divisor=0)
try:
    estimator.fit({"train": "file://data"})
except RuntimeError as error:
    print("raised", str(error).replace("\\n", " "))
    print("found", trainshed.explain(estimator).findings[0].cause)

processor = ScriptProcessor(command=["python3"], instance_type="local", instance_count=2, **usual)
processor.run(
    "copy.txt",
    inputs=[ProcessingInput("rows", "/opt/ml/processing/in")],
    outputs=[ProcessingOutput("/opt/ml/processing/out", "s3://BUCKET/processed")],
)
print("processing", processor.jobs[-1].describe()["ProcessingJobStatus"])
"""
MODEL_TRAINER = """
from sagemaker.train.configs import InputData, SourceCode
from sagemaker.train.model_trainer import Mode, ModelTrainer

trainer = ModelTrainer(
    training_image="mapped",
    training_mode=Mode.LOCAL_CONTAINER,
    source_code=SourceCode(source_dir="code", entry_script="train.py"),
)
trainer.train([InputData(channel_name="train", data_source="data")])
"""


def contents(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}


def test_local_code_trains_deploys_and_transforms(server, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setitem(server.base_environment, "TMPDIR", str(tmp_path))
    launcher = BEGINNING + WITH_LOCAL_CODE.replace("PORT", str(port))
    printed = launch_with(server, tmp_path, FILES | {"launch.py": launcher})
    assert printed.count("algo-1  | sees ['factor', 'more']") == 2 and "first True" in printed
    assert contents((tmp_path / "out/model.tar.gz").read_bytes())["factor"] == b"5"
    assert contents((tmp_path / "out/output.tar.gz").read_bytes()) == {"data/report": b"fine"}
    assert "predicted [15" in printed and "posted b'[20" in printed and "loose [21" in printed
    assert list(map(float, (tmp_path / "scored/a.csv.out").read_text().split())) == [10, 20]
    jobs = {job["name"]: job for job in json.loads(server.cli("ls", "--json").stdout)}
    assert (
        jobs["my-local-job"]["instance_types"]
        == jobs["my-local-job-2"]["instance_types"]
        == ["local"]
    )
    assert server.client("sagemaker").list_endpoints(NameContains="local-")["Endpoints"] == []


def test_a_default_session_uses_s3_raises_the_diagnosis_and_processes(server, bucket, tmp_path):
    files = FILES | {
        "launch.py": BEGINNING + THROUGH_S3.replace("BUCKET", bucket),
        "copy.txt": """
            import shutil
            shutil.copy("/opt/ml/processing/in/a.csv", "/opt/ml/processing/out")
        """,
    }
    printed = launch_with(server, tmp_path, files)
    key = printed.partition(f"model at s3://{bucket}/")[2].split()[0]
    for name, wanted in {"model": {"factor": b"3"}, "output": {"data/report": b"fine"}}.items():
        stored = server.client("s3").get_object(
            Bucket=bucket, Key=key.replace("model.", f"{name}.")
        )
        assert contents(stored["Body"].read()) == wanted
    raised = next(line for line in printed.splitlines() if line.startswith("raised"))
    assert "missing-module" in raised and "trainshed explain" in raised
    assert "found missing-module" in printed and "processing Completed" in printed
    assert server.client("s3").head_object(Bucket=bucket, Key="processed/a.csv")


def test_v3_trains_in_a_local_container(server, tmp_path):
    printed = launch_with(server, tmp_path, FILES | {"launch.py": MODEL_TRAINER}, python=SDK3)
    assert "algo-1  | sees ['factor', 'more']" in printed
    packed = tmp_path / "compressed_artifacts/model.tar.gz"
    assert contents(packed.read_bytes()) == {"factor": b"3"}
    assert (tmp_path / "model/factor").read_text() == "3"
    assert (tmp_path / "artifacts/output/data/report").read_text() == "fine"
