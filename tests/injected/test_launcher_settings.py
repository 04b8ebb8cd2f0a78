"""Code inside a job is told what kind of job it is in, and doesn't guess."""

import os
import subprocess
import sys

import pytest
from support.images import save_image
from support.jobs import UNCHECKED, Trainer

from trainshed.core.injected_paths import HOOKS_VARIABLE, INJECTED_FOLDER


def test_a_real_image_gets_no_shims(new_server, tmp_path):
    command = ["/bin/sh", "-c", "echo real image: $TRAINSHED_REAL_IMAGE"]
    archive = save_image(tmp_path / "image.tar", Entrypoint=command)
    trainer = Trainer(new_server(f'[runtimes.bare]\narchive = "{archive}"'))
    assert "real image: 1" in trainer.submit(trainer.request(image="bare")).wait().log()

    def finds_stand_in(**variables):
        variables |= {"PYTHONPATH": str(INJECTED_FOLDER), HOOKS_VARIABLE: "job"}
        program = [sys.executable, "-c", "import smdistributed"]
        return not subprocess.run(program, env=os.environ | variables).returncode

    assert finds_stand_in()
    assert not finds_stand_in(TRAINSHED_REAL_IMAGE="1")


@pytest.mark.parametrize("channel", ["sm_drivers", "other"])
def test_a_shell_has_the_drivers_variables_only_if_the_job_has_their_channel(trainer, channel):
    trainer.put("drivers/sm_train.sh", b"exit 1")
    request = trainer.request(InputDataConfig=[trainer.channel(channel, "drivers")], **UNCHECKED)
    request["AlgorithmSpecification"]["ContainerEntrypoint"] = ["false", "/sm_drivers/"]
    job = trainer.submit(request).wait("Failed")
    shell = trainer.server.cli("shell", job.name, input="echo host=$SM_CURRENT_HOST")
    assert ("host=algo-1" in shell.stdout) == (channel == "sm_drivers")
