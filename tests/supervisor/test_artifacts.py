import hashlib
import subprocess

import pytest
from support.jobs import Trainer, unique

from trainshed.core.events import Packing
from trainshed.jobs.monitor.state_changes import upload_message

MODEL = 'os.chdir(os.environ["SM_MODEL_DIR"])\n'


def test_the_archive_is_whole_for_gnu_tar_and_for_python(trainer, tmp_path):
    script = """
import hashlib
Path("deep/empty").mkdir(parents=True)
Path("deep/é " + "n" * 150).write_text("named")
Path("weights").write_bytes(data := os.urandom(9_000_000))
Path("best").symlink_to("weights")
report(digest=hashlib.md5(data).hexdigest())
"""
    job = trainer.run(MODEL + script)
    content = trainer.get(f"out/{job.name}/output/model.tar.gz")
    subprocess.run(["tar", "-xzC", tmp_path], input=content, check=True)
    assert hashlib.md5((tmp_path / "best").read_bytes()).hexdigest() == job.reported()["digest"]
    assert (tmp_path / "deep/empty").is_dir()
    assert job.files()["deep/é " + "n" * 150] == b"named"


@pytest.mark.parametrize("compression", ["GZIP", "NONE"])
def test_a_link_in_the_output_is_never_followed(trainer, tmp_path, compression):
    (tmp_path / "secret").write_text("the user's secret")
    script = f"""
for folder in ("/opt/ml/model", "/opt/ml/output/data", "/opt/ml/checkpoints"):
    os.symlink("{tmp_path}/secret", folder + "/file")
    os.symlink("{tmp_path}", folder + "/folder")
os.symlink("{tmp_path}/secret", "/opt/ml/output/failure")
os.mkfifo("/opt/ml/model/pipe")
sys.exit(1)
"""
    job = trainer.run(
        script,
        status="Failed",
        OutputDataConfig={"CompressionType": compression},
        CheckpointConfig={"S3Uri": trainer.uri("saved")},
    )
    assert "user's secret" not in job.reason
    assert trainer.keys("saved") == []
    if compression == "GZIP":
        assert job.files() == job.files("output") == {}
    else:
        assert trainer.keys("out") == []


def test_without_a_sandbox_the_model_folder_cannot_be_swapped_for_a_link(new_server, tmp_path):
    (tmp_path / "secret").touch()
    trainer = Trainer(new_server('[sandbox]\nmode = "off"'))
    trainer.run(
        f"model = os.environ['SM_MODEL_DIR']; os.rmdir(model); os.symlink('{tmp_path}', model)"
    )
    assert trainer.keys("out") == []


def test_compression_none_uploads_loose_files(trainer):
    script = MODEL + "os.mkdir('sub'); Path('sub/weights').write_text('loose')"
    job = trainer.run(script, OutputDataConfig={"CompressionType": "NONE"})
    prefix = f"out/{job.name}/output/model"
    assert job.describe()["ModelArtifacts"]["S3ModelArtifacts"] == trainer.uri(prefix)
    assert trainer.get(f"{prefix}/sub/weights") == b"loose"


def test_an_empty_model_folder_gives_no_archive(trainer):
    trainer.run("pass")
    assert trainer.keys("out") == []


def test_a_failed_upload_keeps_the_model_until_retry_upload_finishes_it(new_server):
    server, bucket = new_server(), unique("later")
    trainer = Trainer(server)
    output = {"S3OutputPath": f"s3://{bucket}/out"}
    job = trainer.run(MODEL + "Path('w').write_text('days')", "Failed", OutputDataConfig=output)
    assert f"trainshed retry-upload {job.name}" in job.reason
    assert f"the bucket {bucket}, for this job's output, doesn't exist" in job.log()
    assert "only copy" in server.cli("rm", job.name, check=False).stderr
    server.cli("gc")
    server.kill()
    server.start()
    assert "doesn't exist" in server.cli("retry-upload", job.name, check=False).stderr
    trainer.s3.create_bucket(Bucket=bucket)
    assert "Completed" in server.cli("retry-upload", job.name).stdout
    trainer.bucket = bucket
    assert (job.files(), job.reason) == ({"w": b"days"}, None)
    assert "no upload of it has failed" in server.cli("retry-upload", job.name, check=False).stderr


def test_the_status_message_shows_bytes_and_time_left():
    message = upload_message(Packing(done_bytes=2**30, total_bytes=2**32, seconds=30))
    assert message == "Uploading generated training model: 1.0 GiB of 4.0 GiB, 1m30s left"
