"""Ends jobs at random moments, and checks that S3 holds one whole checkpoint, the newest."""

import random
import re
import time
from pathlib import Path

import pytest
from support import checkpoint_script
from support.checkpoint_script import WHOLE
from support.jobs import UNCHECKED, Trainer

ENDINGS = ("signal", "handler", "exception", "abort")


@pytest.mark.parametrize("pattern", WHOLE, ids=lambda pattern: pattern.__name__)
def test_s3_holds_the_newest_whole_checkpoint_however_the_job_ends(server, pattern):
    check_endings(server, pattern, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("pattern", WHOLE, ids=lambda pattern: pattern.__name__)
def test_the_same_with_more_seeds(server, pattern, seed):
    check_endings(server, pattern, seed)


def check_endings(server, pattern, seed):
    chance = random.Random(f"{pattern.__name__}-{seed}")
    jobs = {ending: start(server, pattern, ending, chance.randrange(10**6)) for ending in ENDINGS}
    for ending in ("signal", "handler"):
        jobs[ending].wait_for_line()
        time.sleep(chance.uniform(0, 1))  # the random moment; any would do
        jobs[ending].stop()
    for ending, job in jobs.items():
        job.wait("Stopped" if ending in ("signal", "handler") else "Failed")
        steps = re.findall(r"^saved (\d+)$", job.log(), re.MULTILINE)
        check_bucket(job, pattern, last_printed=int(steps[-1]) if steps else 0)


def start(server, pattern, ending, seed):
    trainer = Trainer(server)
    for path, content in WHOLE[pattern](0).items():
        trainer.put(f"saved/{path}", content)
    return trainer.start(
        files={"train.py": Path(checkpoint_script.__file__).read_bytes()},
        HyperParameters={"pattern": pattern.__name__, "ending": ending, "seed": str(seed)},
        CheckpointConfig={"S3Uri": trainer.uri("saved")},
        **UNCHECKED,
    )


def check_bucket(job, pattern, last_printed):
    held = {key.removeprefix("saved/"): job.trainer.get(key) for key in job.trainer.keys("saved/")}
    assert held.pop("train.log").startswith(b"step 1\n")
    checkpoints = {step: WHOLE[pattern](step) for step in range(last_printed + 2)}
    whole = [step for step, files in checkpoints.items() if files.items() <= held.items()]
    summary = f"{ {path: (len(content), content[:8]) for path, content in held.items()} }"
    assert whole, f"no whole checkpoint in {summary}\n{job.log()}"
    assert held.keys() == {path for step in whole for path in checkpoints[step]}, summary
    # A save that was overwritten in place may have come and gone between two scans of a busy
    # machine. Any other is still on the disk when the job ends.
    overwritten = "is unfinished" in job.log() and pattern.__name__ not in KEEPS_THE_OLD
    assert max(whole) >= last_printed or overwritten, f"{summary}\n{job.log()}"


KEEPS_THE_OLD = ("rotated_folders", "renamed_folders", "numbered_files")
