"""A real notebook in a real kernel."""

import subprocess

import nbformat
import pytest
from support.clients import NO_WAY_OUT
from support.server import BIN

EXECUTE = """
import nbclient, nbformat
notebook = nbformat.read("train.ipynb", 4)
nbclient.execute(notebook, kernel_name="python3")
nbformat.write(notebook, "train.ipynb")
"""
FIT = """
import kernels_own, sagemaker
from sagemaker.sklearn import SKLearn
estimator = SKLearn("train.py", image_uri="mapped", role=sagemaker.get_execution_role(),
                    instance_type="ml.m5.large")
try:
    estimator.fit()
except Exception:
    pass
"""


@pytest.mark.parametrize("way", ["activate", "run"])
def test_a_notebook_trains_and_shows_the_finding_once(server, tmp_path, way):
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/kernels_own.py").touch()
    (tmp_path / "train.py").write_text("__import__('kernels_own')  # <b>")
    first = "import trainshed"
    if way == "activate":
        first += "\nimport boto3, sagemaker\nold = boto3.client('s3')\ntrainshed.activate()"
    cells = [
        nbformat.v4.new_code_cell(cell) for cell in (first, FIT, "trainshed.explain(estimator)")
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "train.ipynb")
    variables = {"PYTHONPATH": str(tmp_path / "packages"), "IPYTHONDIR": str(tmp_path)} | NO_WAY_OUT
    variables |= {"PATH": server.environment["PATH"], "JUPYTER_DATA_DIR": str(tmp_path)}
    command = [
        *([BIN / "trainshed", "run", "--"] if way == "run" else []),
        BIN / "python",
        "-c",
        EXECUTE,
    ]
    subprocess.run(command, cwd=tmp_path, env=server.base_environment | variables, check=True)
    began, _, explained = nbformat.read(tmp_path / "train.ipynb", 4).cells
    assert ("would talk to http://127.0.0.1:9" in str(began.outputs)) == (way == "activate")
    (shown,) = explained.outputs
    assert "missing-module" in shown.data["text/plain"]
    assert "kernels_own&#x27;)  # &lt;b&gt;" in shown.data["text/html"]


def test_a_client_made_before_activate_refuses_calls(server):
    program = """
import boto3, pytest, trainshed
old = boto3.client("s3")
trainshed.activate()
with pytest.raises(Exception, match="made before trainshed.activate"):
    old.list_buckets()
boto3.client("s3").list_buckets()
"""
    environment = server.base_environment | NO_WAY_OUT
    subprocess.run([BIN / "python", "-c", program], env=environment, check=True)
