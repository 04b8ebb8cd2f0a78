"""A job gets all of its data, or it doesn't run."""

import pytest

from trainshed.client import daemon
from trainshed.client.transfers import Transfers
from trainshed.core.errors import UserError
from trainshed.core.plan import PipeInput, PipePart
from trainshed.injected._trainshed.local_mode.file_transfer import FileTransfer
from trainshed.injected._trainshed.local_mode.folders import data_files
from trainshed.store.layout import Home
from trainshed.supervisor.data.pipe_mode import PipeFeeder


def test_the_one_host_that_runs_pytorchxla_gets_every_shard(trainer):
    for name in "abc":
        trainer.put(f"data/{name}", b"1")
    spawn = """
        import json, os
        print("REPORT", json.dumps({"rows": sorted(os.listdir(os.environ["SM_CHANNEL_TRAIN"]))}))
    """
    package = dict.fromkeys(("torch_xla/__init__.py", "torch_xla/distributed/__init__.py"), "")
    job = trainer.run(
        "pass",
        files=package | {"torch_xla/distributed/xla_spawn.py": spawn},
        HyperParameters={"sagemaker_pytorch_xla_multi_worker_enabled": "true"},
        ResourceConfig={"InstanceCount": 2},
        InputDataConfig=[
            trainer.channel("train", "data", {"S3DataDistributionType": "ShardedByS3Key"})
        ],
        Environment={"TRAINSHED_PREFLIGHT": "off"},
    )
    assert job.reported() == {"rows": ["a", "b", "c"]}


def test_a_pipe_whose_file_can_not_be_read_fails_the_job_and_does_not_just_end(tmp_path):
    problems = []
    channel = PipeInput(
        "train", [[PipePart(str(tmp_path / "gone"), "s3://b/k")]], False, False, None
    )
    PipeFeeder(channel, tmp_path, problems.append)
    assert (tmp_path / "train_0").read_bytes() == b""
    assert problems == ['Channel "train": can\'t read s3://b/k: No such file or directory.']


def test_local_mode_refuses_a_data_folder_with_a_link_to_nothing(tmp_path):
    (tmp_path / "rows").touch()
    (tmp_path / "more").symlink_to("unmounted/more")
    with pytest.raises(RuntimeError, match="more is a link to nothing"):
        data_files(str(tmp_path))


def test_local_mode_refuses_a_file_that_changes_while_it_is_copied(server, tmp_path):
    (tmp_path / "rows").write_text("1")
    s3 = server.client("s3", server.access_key, server.secret_key)

    def edit(**_):
        (tmp_path / "rows").write_text("1,2")

    s3.meta.events.register("before-call.s3.PutObject", edit)
    try:
        with pytest.raises(RuntimeError, match="rows changed while it was being copied"):
            FileTransfer(s3).send(str(tmp_path), data_files(str(tmp_path)))
    finally:
        s3.meta.events.unregister("before-call.s3.PutObject", edit)


def test_train_refuses_a_data_folder_with_a_link_to_nothing(server, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("train.py", "data/rows"):
        (tmp_path / name).touch()
    (tmp_path / "data/more").symlink_to("unmounted/more")
    result = server.cli("train", "train.py", "--input", "train=data", cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert "more is a link to nothing" in result.stderr


def test_train_refuses_a_file_that_changes_while_it_is_copied(server, tmp_path):
    (tmp_path / "rows").write_text("1")
    transfers = Transfers(
        daemon.connect(Home(server.home)), lambda progress: (tmp_path / "rows").write_text("1,2")
    )
    with pytest.raises(UserError, match="rows changed while it was being copied"):
        transfers.send_input(tmp_path)
