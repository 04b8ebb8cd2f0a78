"""s3:// in libraries that have S3 clients of their own. Those run where there is no way out."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.clients import launch_with
from support.server import BIN, Server

from trainshed.util.file_trees import remove_tree

EXERCISE = Path(__file__).parents[1] / "support/s3_libraries.py"
LIBRARIES = ["boto3", "s3fs", "pandas", "pyarrow", "datasets", "awswrangler"]
# The SKLearn image whose Python they need, and the packages.
GENERATIONS = {
    "current": (None, LIBRARIES),
    "botocore-1.20": (
        "1.2-1",
        [
            *("aiobotocore[boto3]==1.3.3", "s3fs==2021.7.0", "pandas==1.2.5", "numpy<1.21"),
            *("pyarrow==4.0.1", "datasets==1.11.0", "awswrangler==2.10.0", "setuptools<70"),
        ],
    ),
}
IN_A_NAMESPACE = """
import fcntl, socket, struct, subprocess, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # brings it up
python, *libraries = sys.argv[1:]
try:
    for command in (
        ["run", "--", "aws", "s3", "mb", "s3://data"],
        ["run", "--", python, "code/exercise.py", "data", *libraries],
        ["train", "code/job.py", "--python", python, "--source", "code"],
    ):
        subprocess.run(["trainshed", *command], check=True)
finally:
    subprocess.run(["trainshed", "down"])
"""
JOB = "import runpy, sys; sys.argv[1:] = ['data', *{libraries}]; runpy.run_path('exercise.py')"


def test_s3_takes_the_odd_headers_of_pyarrow_and_old_s3fs(server, bucket):
    s3 = server.client("s3")
    s3.put_object(Bucket=bucket, Key="a", Body=b"x", ACL="")
    assert s3.get_object(Bucket=bucket, Key="a", ChecksumMode="enabled")["Body"].read() == b"x"


def python_of(server, *options, folder):
    """Has the runtime built, which needs the way out that the tries themselves mustn't have."""
    (folder / "where.py").write_text("import sys; print('python:', sys.executable)")
    printed = server.cli("train", "where.py", *options, cwd=folder).stdout
    return printed.partition("python: ")[2].split()[0]


def exercised(folder, python, libraries):
    """What it printed, as a notebook and then as a job."""
    (folder / "code").mkdir()
    shutil.copy(EXERCISE, folder / "code/exercise.py")
    (folder / "code/job.py").write_text(JOB.format(libraries=libraries))
    private = Server(folder / "home")
    variables = {"PATH": f"{BIN}:{private.base_environment['PATH']}", "HF_HOME": str(folder / "hf")}
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        sys.executable,
        "-c",
        IN_A_NAMESPACE,
        python,
        *libraries,
    ]
    ran = subprocess.run(
        command,
        env=private.base_environment | variables,
        cwd=folder,
        capture_output=True,
        text=True,
    )
    remove_tree(private.home)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.mark.heavy
@pytest.mark.parametrize("generation", GENERATIONS)
def test_libraries_reach_the_server_from_a_notebook_and_from_a_job(server, tmp_path, generation):
    image, packages = GENERATIONS[generation]
    base = (
        python_of(server, "--framework", f"sklearn:{image}", folder=tmp_path)
        if image
        else sys.executable
    )
    venv = tmp_path / "venv"
    subprocess.run([BIN / "uv", "venv", "-q", "--python", Path(base).resolve(), venv], check=True)
    subprocess.run([BIN / "uv", "pip", "install", "-q", "--python", venv, *packages], check=True)
    printed = exercised(tmp_path, venv / "bin/python", LIBRARIES)
    remove_tree(venv)
    assert [printed.count(f"{name} works") for name in LIBRARIES] == [2] * len(LIBRARIES), printed


@pytest.mark.heavy
def test_tensorflow_saves_to_s3_from_a_job_and_ends_well(new_server, tmp_path):
    server = new_server('[subnets."subnet-closed"]\ninternet = false')
    server.client("s3").create_bucket(Bucket="data")
    files = {
        "code/exercise.py": EXERCISE.read_text(),
        "code/job.py": JOB.format(libraries=["tensorflow"]),
        "launch.py": """
            from sagemaker.tensorflow import TensorFlow
            TensorFlow(
                entry_point="job.py",
                source_dir="code",
                framework_version="2.16",
                py_version="py310",
                role="any",
                instance_type="ml.m5.large",
                instance_count=1,
                subnets=["subnet-closed"],
                security_group_ids=["sg-1"],
            ).fit()
        """,
    }
    assert "tensorflow works" in launch_with(server, tmp_path, files)
    assert server.client("s3").head_object(Bucket="data", Key="tf/1/saved_model.pb")
