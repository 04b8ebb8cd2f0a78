"""Pre-flight against real runs: what it stops really fails, and what it lets through completes."""

import sys
from inspect import cleandoc

import pytest
from support.explaining import explain
from support.jobs import UNCHECKED, Trainer, merged
from support.preflight_cases import load_cases
from support.wheels import wheel

ISOLATED = {"EnableNetworkIsolation": True}
# test_cases.py checks every case without running it. Running the others for real is marked slow.
ALWAYS_RUN = {
    "channel_folder_missing",
    "hyperparameter_of_wrong_type",
    "import_missing_behind_shell_script",
    "requirement_without_internet",
    "import_error_caught",
    "files_made_by_libraries",
}


def cases(group):
    parameters = [
        pytest.param(case, id=case.name, marks=() if case.name in ALWAYS_RUN else pytest.mark.slow)
        for case in load_cases(group)
    ]
    return pytest.mark.parametrize("case", parameters)


def given(**hyperparameters):
    return {"HyperParameters": hyperparameters}


def submit(trainer, case, **changes):
    trainer.put("data/train.csv", b"a\n1\n")
    return trainer.start(
        files=case.files,
        entry=case.settings.entry_point,
        InputDataConfig=[trainer.channel("train", "data/")],
        **case.request_changes(),
        **changes,
    )


@cases("really_fails")
def test_a_doomed_job_ends_before_it_runs(server, trainer, case):
    ((finding, place),) = case.expected
    cause = finding.removeprefix("error ")
    job = submit(trainer, case).wait("Failed")
    assert "Training" not in job.secondary_statuses
    assert job.reason.startswith(f"ClientError: {cause}: ")
    assert f"({place})" in job.reason
    assert "TRAINSHED_PREFLIGHT" in job.log()
    assert explain(server, job.name)[0]["location"] == place
    # pip would spend a while on trying again.
    unchecked = merged(UNCHECKED, {"Environment": {"PIP_RETRIES": "0"}})
    assert "Training" in submit(trainer, case, **unchecked).wait("Failed").secondary_statuses


@cases("really_completes")
def test_a_job_that_only_looks_doomed_completes(trainer, case):
    submit(trainer, case).wait("Completed")


def test_a_package_that_the_script_installs_is_no_error(trainer, tmp_path):
    name = wheel(tmp_path)
    files = {f"w/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    script = cleandoc(f"""
        os.system('pip install --no-index -f w {name}')
        import {name}
    """)
    assert "missing-module" not in trainer.run(script, files=files, **ISOLATED).log()


def test_a_warning_opens_the_log_and_the_job_still_runs(server, trainer):
    script = """\
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--fp16", type=bool)
        print(parser.parse_args())
        exit(1)
    """
    job = trainer.run(status="Failed", files={"train.py": script}, **given(fp16="false"))
    assert job.lines()[0].startswith("[trainshed] bad-arguments  (warning, likely) --fp16 is given")
    assert "Namespace(fp16=True)" in job.lines()
    assert [f["location"] for f in explain(server, job.name) if f["severity"] == "warning"] == [
        "train.py:3"
    ]


def test_a_doomed_job_does_not_wait_for_its_turn(new_server):
    trainer = Trainer(new_server("[limits]\nmax_running_jobs = 1\n"))
    running = trainer.start("sleep_forever()").wait_for_line()
    assert "Pending" not in trainer.run("import absent", "Failed").secondary_statuses
    running.stop()
    trainer.run("pass")


def test_the_predicted_arguments_are_those_that_the_script_gets(trainer):
    values = given(n="1e3", a="true", none="null", xs='[1, "a"]', d='{"b": 1, "a": 2}', s="bare")
    argv = trainer.run("report(argv=sys.argv[1:])", **values).reported()["argv"]
    script = f"if sys.argv[1:] == {argv!r}: import absent"
    assert "Training" not in trainer.run(script, "Failed", **values).secondary_statuses


def test_nothing_of_the_script_is_executed(trainer, tmp_path):
    marker = tmp_path / "ran"
    writes = f"""
        open({str(marker)!r}, 'w')
        import os
        os.environ['SM_CHANNEL_X']
    """
    runs_a_command = f"""
        os.system('{sys.executable} -V > {marker}')
        import os.absent
    """
    trainer.run(writes, "Failed")
    trainer.run(runs_a_command, "Failed")
    assert not marker.exists()
