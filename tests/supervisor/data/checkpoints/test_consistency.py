"""S3 holds the newest whole checkpoint, as one set, and the set before until then."""

import os
import textwrap

import pytest
from support.jobs import UNCHECKED, Trainer, unique
from support.server import wait_for

FOLDER = """
import shutil, signal, zipfile
os.chdir("/opt/ml/checkpoints")
def save_like_torch(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        if content:
            archive.writestr("model/data.pkl", b"N.")
            archive.writestr("model/data/0", content)
        archive.writestr("model/version", "3")
def write(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(content)
def leave_open(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    file = open(path, "w")
    file.write(content)
    file.flush()
    return file
def wait_for_test():
    print("waiting", flush=True)
    while not os.path.exists("/tmp/go"): time.sleep(0.02)
"""
AT_RISK = "On AWS this script is at risk"


def start(trainer, script, restored=None, **options):
    for path, content in (restored or {}).items():
        trainer.put(f"saved/{path}", content.encode())
    options = {"CheckpointConfig": {"S3Uri": trainer.uri("saved")}, **UNCHECKED, **options}
    return trainer.start(FOLDER + textwrap.dedent(script), **options)


def saved(trainer):
    keys = trainer.keys("saved/")
    return {key.removeprefix("saved/"): trainer.get(key).decode("latin-1") for key in keys}


def let_go(job):
    """Ends the script's wait_for_test(), without needing the server."""
    for root in job.trainer.server.home.glob("**/hosts/algo-1/root"):
        if job.name in (root.parents[2] / "plan.json").read_text():
            (root / "tmp/go").touch()


@pytest.mark.parametrize("new_weights", ["new weights", "new", "new, and much longer, weights"])
def test_a_save_that_is_finished_after_sigterm_is_kept_with_its_state(trainer, new_weights):
    script = f"""
        def finish(*_):
            file.write({new_weights[1:]!r}); file.close()
            write("state.txt", "2")
            sys.exit()
        signal.signal(signal.SIGTERM, finish)
        file = leave_open("model.pt", "n")
        sleep_forever()
    """
    job = start(trainer, script, {"model.pt": "old weights", "state.txt": "1"})
    job.wait_for_line().stop()
    assert saved(trainer) == {"model.pt": new_weights, "state.txt": "2"}
    assert AT_RISK not in job.log()


def test_new_weights_never_stand_beside_the_old_state(trainer):
    restored = {"model.pt": "old weights", "state.txt": "1"}
    job = start(trainer, "write('model.pt', 'new weights'); sleep_forever()", restored)
    job.wait_for_line().stop()
    assert saved(trainer) == restored
    assert "state.txt hadn't been written yet" in job.log()
    assert AT_RISK in job.log()


def test_a_file_that_is_replaced_all_the_time_keeps_reaching_s3(trainer):
    script = """
        for step in range(10**6):
            write("last.pt.tmp", f"{step:06}")
            os.replace("last.pt.tmp", "last.pt")
            print("saved", step)
            time.sleep(0.2)
    """
    job = start(trainer, script)
    wait_for(lambda: trainer.keys("saved/"))
    first = trainer.get("saved/last.pt")
    wait_for(lambda: trainer.get("saved/last.pt") > first)
    last_printed = int([line for line in job.stop().lines() if "saved " in line][-1].split()[1])
    assert list(saved(trainer)) == ["last.pt"]
    assert int(saved(trainer)["last.pt"]) >= last_printed


@pytest.mark.parametrize("ending", ["time.sleep(2); 1 / 0", "write('step.txt', '2')"])
@pytest.mark.one_machine
def test_the_stub_of_a_failed_torch_save_replaces_nothing(trainer, ending):
    script = f"""
        save_like_torch("model.pt", b"good weights"); write("step.txt", "1")
        wait_for_test()
        save_like_torch("model.pt", None)
        {ending}
    """
    job = start(trainer, script)
    wait_for(lambda: trainer.keys("saved/step.txt"))
    good = saved(trainer)
    let_go(job)
    job.wait("Failed" if "1 / 0" in ending else "Completed")
    assert "good weights" in good["model.pt"]
    assert saved(trainer) == good
    assert "model.pt is cut off" in job.log()


def test_a_checkpoint_saved_just_before_a_crash_is_kept(trainer):
    script = "save_like_torch('model.pt', b'new weights'); write('step.txt', '2'); 1 / 0"
    start(trainer, script, {"model.pt": "old weights", "step.txt": "1"}).wait("Failed")
    assert "new weights" in saved(trainer)["model.pt"]
    assert saved(trainer)["step.txt"] == "2"


FIRST = {"checkpoint-1/config.json": "{}", "checkpoint-1/model.bin": "weights 1"}


@pytest.mark.parametrize(
    "mishap",
    [
        "file = leave_open('checkpoint-2/model.bin', 'weig')",
        "pass",
        "write('latest', '2'); file = leave_open('checkpoint-2/model.bin', 'weig')",
    ],
    ids=["in a file", "between files", "after a pointer"],
)
@pytest.mark.parametrize("first_step", ["pass", "shutil.rmtree('checkpoint-1')"])
def test_an_interrupted_folder_is_left_out_and_the_one_before_stays(trainer, first_step, mishap):
    script = f"{first_step}; write('checkpoint-2/config.json', '{{}}'); {mishap}; sleep_forever()"
    job = start(trainer, script, FIRST).wait_for_line().stop()
    assert saved(trainer) == FIRST
    assert "checkpoint-2/model.bin" in job.log()


@pytest.mark.one_machine
def test_a_first_folder_that_is_never_finished_is_taken_out_of_s3(trainer):
    script = """
        write("checkpoint-1/step.txt", "1")
        wait_for_test()
        file = leave_open("checkpoint-1/model.bin", "half of the weights")
        sleep_forever()
    """
    job = start(trainer, script)
    wait_for(lambda: trainer.keys("saved/"))
    let_go(job)
    job.wait_for_line().stop()
    assert saved(trainer) == {}


@pytest.mark.parametrize("log_name", ["train.log", "losses.txt", "notes"])
def test_a_log_that_is_held_open_is_saved_and_holds_nothing_back(trainer, log_name):
    script = f"log = leave_open({log_name!r}, 'loss 1\\n'); write('model.pt', 'w'); sleep_forever()"
    job = start(trainer, script)
    wait_for(lambda: saved(trainer) == {log_name: "loss 1\n", "model.pt": "w"})
    assert AT_RISK not in job.stop().log()


def test_the_shards_of_several_hosts_go_up_together(trainer):
    script = """
        host = os.environ["SM_CURRENT_HOST"]
        file = leave_open(f"checkpoint-2/{host}.bin", "shard 2")
        if host == "algo-1": file.close()
        sleep_forever()
    """
    restored = {"checkpoint-1/algo-1.bin": "shard 1", "checkpoint-1/algo-2.bin": "shard 1"}
    job = start(trainer, script, restored, ResourceConfig={"InstanceCount": 2})
    job.wait_for_line(times=2).stop()
    assert saved(trainer) == restored


def test_a_missing_bucket_fails_the_job_and_retry_upload_saves_the_checkpoint(trainer):
    bucket = unique("late")
    config = {"S3Uri": f"s3://{bucket}/saved"}
    job = start(trainer, "write('model.pt', 'weights')", CheckpointConfig=config).wait("Failed")
    assert f"the bucket {bucket} doesn't exist" in job.reason
    assert "retry-upload" in job.reason
    trainer.s3.create_bucket(Bucket=bucket)
    trainer.server.cli("retry-upload", job.name)
    job.wait()
    assert trainer.s3.get_object(Bucket=bucket, Key="saved/model.pt")["Body"].read() == b"weights"


@pytest.mark.one_machine
def test_a_checkpoint_too_large_to_copy_is_saved_when_the_job_ends(trainer):
    free = os.statvfs(trainer.server.home)
    size = 2 * free.f_bavail * free.f_frsize
    script = f"open('model.bin', 'w').close(); os.truncate('model.bin', {size}); wait_for_test()"
    job = start(trainer, script).wait_for_line("No space left on device")
    let_go(job)
    job.wait()
    stored = trainer.s3.head_object(Bucket=trainer.bucket, Key="saved/model.bin")
    trainer.s3.delete_object(Bucket=trainer.bucket, Key="saved/model.bin")
    assert stored["ContentLength"] == size


@pytest.mark.one_machine
def test_one_copy_is_kept_while_the_server_is_down(new_server):
    trainer = Trainer(new_server())
    script = """
        wait_for_test()
        for step in range(10**6):
            write("last.pt.tmp", f"{step:06}"); os.replace("last.pt.tmp", "last.pt")
            time.sleep(0.05)
    """
    job = start(trainer, script).wait_for_line("waiting")
    trainer.server.kill()
    let_go(job)
    (outbox,) = trainer.server.home.glob("**/outbox")
    seen, counts = set(), []

    def several_versions_have_passed():
        names = os.listdir(outbox)
        seen.update(names)
        counts.append(len(names))
        return len(seen) >= 8

    wait_for(several_versions_have_passed)
    assert max(counts) <= 3  # a listing may span the arrival of one and the removal of another
    trainer.server.start()
    job.stop()
    assert int(saved(trainer)["last.pt"]) >= 7


def test_a_path_too_long_for_s3_is_named_and_the_rest_is_saved(trainer):
    script = """
        folder = "/".join(["d" * 200] * 6)
        os.makedirs(folder)
        write(f"{folder}/deep", "x"); write("model.pt", "weights")
    """
    job = start(trainer, script).wait()
    assert saved(trainer) == {"model.pt": "weights"}
    assert "deep wasn't sent to S3: its key would be longer" in job.log()
