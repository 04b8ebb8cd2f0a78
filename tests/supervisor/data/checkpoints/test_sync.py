import pytest
from support.jobs import SPOT, unique
from support.server import wait_for

FOLDER = 'os.chdir("/opt/ml/checkpoints")\n'
# Blocks until the test puts an object of that name.
GATE = """
import boto3
def gate(key):
    s3 = boto3.client("s3")
    while not s3.list_objects_v2(Bucket=os.environ["BUCKET"], Prefix=key)["KeyCount"]:
        time.sleep(0.05)
"""


def options(trainer):
    uri = trainer.uri("saved")
    return {"CheckpointConfig": {"S3Uri": uri}, "Environment": {"BUCKET": trainer.bucket}}


def test_checkpoints_are_restored_and_changes_reach_s3_while_the_job_runs(trainer):
    trainer.put("saved/old/step", b"1")
    trainer.put("saved-elsewhere/x", b"")
    script = """
report(restored=Path("old/step").read_text())
Path("new").write_text("2")
Path("old/step").unlink()
gate("go")
report(files=sorted(str(p) for p in Path().rglob("*") if p.is_file()))
"""
    job = trainer.start(GATE + FOLDER + script, **options(trainer))
    wait_for(lambda: trainer.keys("saved/") == ["saved/new"])
    trainer.put("go", b"")
    assert job.wait().reported() == {"restored": "1", "files": ["new"]}


@pytest.mark.parametrize("ending", ["stopped", "crashed"])
def test_a_half_written_file_never_replaces_a_good_one(trainer, ending):
    trainer.put("saved/weights", b"good and whole")
    script = """
file = open("weights", "w"); file.write("half"); file.flush()
print("ready")
gate("crash")
os.abort()
"""
    job = trainer.start(GATE + FOLDER + script, **options(trainer))
    job.wait_for_line()
    if ending == "stopped":
        job.stop()
    else:
        trainer.put("crash", b"")
        job.wait("Failed")
    assert trainer.get("saved/weights") == b"good and whole"
    assert "is unfinished, and wasn't sent to S3: weights" in job.log()


@pytest.mark.parametrize(
    "mishap",
    [
        "os.remove('weights'); Path('weights').write_text('half'); raise ValueError",
        "os.remove('weights'); Path('newer').write_text('half'); os.abort()",
        "signal.signal(15, lambda *_: (Path('weights').write_text('half'), os.abort()))",
        "held = open('newer', 'w'); os.remove('weights'); time.sleep(2)",
    ],
    ids=["made anew", "rotated", "crash in the handler", "stopped while rotating"],
)
def test_the_last_good_checkpoint_survives(trainer, mishap):
    trainer.put("saved/weights", b"good")
    job = trainer.start(f"import signal\n{FOLDER}{mishap}\nsleep_forever()", **options(trainer))
    if mishap.endswith(("ValueError", "abort()")):
        job.wait("Failed")
    else:
        job.wait_for_line().stop()
    assert trainer.get("saved/weights") == b"good"


def test_a_file_can_give_way_to_a_folder_and_a_link_is_warned_of(trainer):
    trainer.put("saved/last", b"old")
    script = """
held = open("log", "w")
os.remove("last"); os.mkdir("last"); Path("last/weights").touch(); os.symlink("last", "best")
sleep_forever()
"""
    job = trainer.start(FOLDER + script, **options(trainer)).wait_for_line().stop()
    assert trainer.keys("saved/") == ["saved/last/weights", "saved/log"]
    assert "best wasn't sent to S3: it is a link" in job.log()


def test_checkpoints_wait_for_a_bucket_that_is_made_late(trainer):
    bucket = unique("late")
    config = {"S3Uri": f"s3://{bucket}/saved"}
    job = trainer.start(FOLDER + "Path('a').touch(); sleep_forever()", CheckpointConfig=config)
    job.wait_for_line("isn't saved yet")
    trainer.s3.create_bucket(Bucket=bucket)
    job.stop()
    assert trainer.s3.head_object(Bucket=bucket, Key="saved/a")["ContentLength"] == 0


def test_an_interrupted_job_resumes_from_its_checkpoint_on_an_empty_disk(trainer):
    script = """
import signal
if Path("step").exists():
    report(step=Path("step").read_text(), scratch=os.path.exists("/tmp/scratch"))
    Path("/opt/ml/model/final").touch()
    sys.exit()
Path("/tmp/scratch").touch()
Path("/opt/ml/model/early").touch()
signal.signal(signal.SIGTERM, lambda *_: (Path("step").write_text("41"), sys.exit()))
sleep_forever()
"""
    job = trainer.start(FOLDER + script, **options(trainer), **SPOT).wait_for_line()
    trainer.server.cli("interrupt", job.name)
    assert job.wait().reported() == {"step": "41", "scratch": False}
    assert job.secondary_statuses[2:7] == [
        "Training",
        "Interrupted",
        "Starting",
        "Downloading",
        "Training",
    ]
    assert list(job.files()) == ["final"]
