"""`trainshed forecast`. Its accuracy is in benchmarks/forecasting.py."""

import json
import signal
import subprocess
from inspect import cleandoc

import pytest
from support.jobs import Trainer
from support.server import TRAINSHED, wait_for

SMALL = '[instance_types."ml.m5.large"]\nmemory = "200MiB"\n'
ROWS = 4000
TABLE = b"id,text\n" + b"".join(b'%04d,"two\r\nlines"\r\n' % row for row in range(ROWS))
READ = """\
import csv
rows = list(csv.DictReader(open('/opt/ml/input/data/train/a.csv', newline='')))
"""


@pytest.fixture
def trainer(module_server):
    module_server.configure(SMALL)
    return Trainer(module_server)


def request_file(trainer, folder, script, **options):
    request = trainer.request(
        script, InputDataConfig=[trainer.channel("train", "data/")], **options
    )
    (folder / "request.json").write_text(json.dumps(request))
    return folder / "request.json"


def forecast(trainer, folder, script, **options):
    file = request_file(trainer, folder, script, **options)
    before = trainer.keys()
    reply = json.loads(trainer.server.cli("forecast", "--json", file).stdout)
    assert trainer.keys() == before
    assert_nothing_is_left(trainer)
    return reply


def assert_nothing_is_left(trainer):
    assert json.loads(trainer.server.cli("ls", "--json").stdout) == []
    assert [b for b in trainer.s3.list_buckets()["Buckets"] if "forecast" in b["Name"]] == []


def test_a_job_that_loads_everything_is_told_which_instance_it_needs(trainer, tmp_path):
    trainer.put("data/a.csv", TABLE)
    trainer.put("saved/old", b"")
    script = (
        READ
        + """
assert all(row["text"] == "two\\r\\nlines" for row in rows)
assert os.listdir("/opt/ml/checkpoints") == []
held = b"x" * (len(rows) * 250_000)
Path("/opt/ml/model/weights").write_bytes(os.urandom(len(rows) * 1000))
Path("/opt/ml/checkpoints/last").write_text("new")
time.sleep(0.2)
"""
    )
    reply = forecast(trainer, tmp_path, script, CheckpointConfig={"S3Uri": trainer.uri("saved")})
    assert [round(sample["share"], 2) for sample in reply["samples"]] == [0.02, 0.05, 0.07, 0.1]
    assert reply["artifact_bytes"]["estimate"] == pytest.approx(ROWS * 1000, rel=0.05)
    assert reply["disk_bytes"]["low"] < ROWS * 1000 + len(TABLE) < reply["disk_bytes"]["high"]
    assert reply["peak_memory_bytes"]["low"] < ROWS * 250_000 < reply["peak_memory_bytes"]["high"]
    assert (reply["will_do"]["instance"], reply["will_do"]["volume"]) == ("no", "yes")
    assert reply["smallest_instance_type"] == "ml.c5.xlarge"


def test_files_are_taken_evenly_with_their_pairs_and_models_stay_whole(trainer, tmp_path):
    for number in range(80):
        for folder in ("images", "masks"):
            trainer.put(f"data/{folder}/{number:02}.png", b"x" * 1000)
    trainer.put("data/model/config.json", b"{}")
    trainer.put("data/model/vocab.txt", b"word\n" * 5000)
    script = """
        os.chdir("/opt/ml/input/data/train")
        images = sorted(os.listdir("images"))
        assert images == sorted(os.listdir("masks")) and images[-1] >= "40"
        assert os.path.getsize("model/vocab.txt") == 25_000
        Path("/opt/ml/model/weights").write_bytes(os.urandom(len(images) * 50_000))
    """
    reply = forecast(trainer, tmp_path, script)
    assert reply["artifact_bytes"]["estimate"] == pytest.approx(80 * 50_000, rel=0.05)


def test_a_saved_datasets_index_names_only_the_shards_that_are_there(trainer, tmp_path):
    shards = [{"filename": f"data-{number:02}.arrow"} for number in range(40)]
    for shard in shards:
        trainer.put(f"data/{shard['filename']}", b"x" * 1000)
    trainer.put("data/state.json", json.dumps({"_data_files": shards}))
    script = """
        os.chdir("/opt/ml/input/data/train")
        for shard in json.load(open("state.json"))["_data_files"]: open(shard["filename"])
    """
    assert len(forecast(trainer, tmp_path, script)["samples"]) == 4


def test_rows_and_their_labels_are_cut_alike(trainer, tmp_path):
    trainer.put("data/x.csv", "".join(f"{row**3}\n" for row in range(ROWS)))
    trainer.put("data/y", "1\n" * ROWS)
    script = """
        os.chdir("/opt/ml/input/data/train")
        assert len(list(open("x.csv"))) == len(list(open("y"))) <= 400
    """
    assert len(forecast(trainer, tmp_path, script)["samples"]) == 4


def test_irregular_growth_gets_no_number(trainer, tmp_path):
    trainer.put("data/a.csv", TABLE)
    script = READ + "Path('/opt/ml/model/pairs').write_bytes(os.urandom(10 * len(rows) ** 2))"
    reply = forecast(trainer, tmp_path, script)
    assert (reply["artifact_bytes"], reply["will_do"]["volume"]) == (None, "unknown")
    assert "Artifact has no forecast, because it grew faster and faster" in str(reply["notes"])


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.parquet", b"PAR1\0" * 9999), ("a.json", b"[\n" + b"1,\n" * 999 + b"1]")],
)
def test_data_that_cannot_be_sampled_is_named(trainer, tmp_path, name, content):
    trainer.put(f"data/{name}", content)
    reply = forecast(trainer, tmp_path, "pass")
    assert [reply[k] for k in ("peak_memory_bytes", "artifact_bytes", "disk_bytes", "seconds")] == [
        None
    ] * 4
    assert f"can't be sampled: {name}" in reply["notes"][0]


def test_a_run_cannot_write_to_the_users_buckets(trainer, tmp_path):
    trainer.put("data/a.csv", TABLE)
    script = cleandoc(f"""
        import boto3
        boto3.client('s3').put_object(Bucket='{trainer.bucket}', Key='result')
    """)
    reply = forecast(trainer, tmp_path, script)
    assert reply["notes"][0].startswith("The run on 2.5% of the data ended as Failed.")
    assert "can't write to your buckets" in str(reply["findings"])


def test_a_run_pushes_nothing_to_the_hub_and_the_job_itself_does(trainer, tmp_path):
    trainer.put("data/a.csv", TABLE)
    script = cleandoc("""
        import importlib
        Path("huggingface_hub").mkdir()
        Path("huggingface_hub/hf_api.py").write_text(
            "class HfApi:\\n def upload_folder(self): raise SystemExit('pushed')\\napi = HfApi()"
        )
        importlib.invalidate_caches()
        importlib.import_module("huggingface_hub.hf_api").HfApi().upload_folder()
    """)
    assert len(forecast(trainer, tmp_path, script)["samples"]) == 4
    job = trainer.run(script, "Failed")
    assert "pushed" in job.lines()
    trainer.server.cli("rm", job.name)


def test_an_interrupted_forecast_leaves_nothing(trainer, tmp_path):
    trainer.put("data/a.csv", TABLE)
    file, server = request_file(trainer, tmp_path, "sleep_forever()"), trainer.server
    with subprocess.Popen([TRAINSHED, "forecast", file], env=server.base_environment) as process:
        wait_for(lambda: "Training" in server.cli("ls").stdout)
        process.send_signal(signal.SIGTERM)
    assert_nothing_is_left(trainer)
