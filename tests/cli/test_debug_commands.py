"""`shell`, `stack`, and naming a job."""

import json
import subprocess

import pexpect
from support.jobs import UNCHECKED, Trainer, unique
from support.server import TRAINSHED

TWO = {"InstanceCount": 2}


def test_a_shell_on_a_terminal_is_inside_the_running_host(trainer):
    script = "Path('/tmp/mine').write_text(os.environ['SM_CURRENT_HOST']); sleep_forever()"
    job = trainer.start(script, ResourceConfig=TWO, HyperParameters={"epochs": "3"})
    job.wait_for_line(times=2)
    words = ["shell", job.name, "--host", "algo-2"]
    shell = pexpect.spawn(TRAINSHED, words, env=trainer.server.base_environment, timeout=120)
    shell.expect_exact(f"[{job.name} algo-2] /opt/ml/code # ")
    shell.sendline(
        "echo $(cat /tmp/mine)/$(hostname)/$SM_HP_EPOCHS; sh -c 'echo $((6*7)); exec sleep 600'"
    )
    shell.expect_exact("algo-2/algo-2/3")
    shell.expect_exact("42")
    shell.sendintr()
    shell.expect_exact("# ")
    shell.sendline(f"test -e {trainer.server.home}/trainshed.db || exit 7")
    shell.expect(pexpect.EOF)
    assert shell.wait() == 7
    same = "test $(grep -h CapEff /proc/1/status /proc/self/status | uniq | wc -l) = 1"
    trainer.server.cli("shell", job.name, "--", "sh", "-c", same)
    assert "only algo-1, algo-2" in trainer.server.cli(*words[:3], "algo-3", check=False).stderr
    assert trainer.server.cli("shell", job.name, "--", "no-such", check=False).returncode == 127
    job.stop()


def test_a_failed_job_is_set_up_again_and_nothing_is_kept(new_server):
    trainer = Trainer(new_server())
    trainer.put("data/a", b"data")
    trainer.put("saved/1", b"checkpoint")
    job = trainer.run(
        "sys.exit(f'failed with {sys.argv[1:]}')",
        "Failed",
        HyperParameters={"epochs": "3"},
        InputDataConfig=[trainer.channel("train", "data")],
        CheckpointConfig={"S3Uri": trainer.uri("saved")},
        **UNCHECKED,
    )
    before = trainer.keys()
    typed = """
        cat $SM_CHANNEL_TRAIN/a /opt/ml/checkpoints/1; rm /opt/ml/checkpoints/1
        touch /opt/ml/model/w; eval "$TRAINSHED_COMMAND"
    """
    result = trainer.server.cli("shell", "last", input=typed, check=False)
    assert (result.stdout, result.returncode) == ("datacheckpoint", 1)
    assert "failed with ['--epochs', '3']" in result.stderr
    assert trainer.keys() == before
    assert [each["name"] for each in json.loads(trainer.server.cli("ls", "--json").stdout)] == [
        job.name
    ]


def test_without_the_sandbox_a_shell_has_the_jobs_variables_and_folder(new_server):
    trainer = Trainer(new_server('[sandbox]\nmode = "off"'))
    job = trainer.start("sleep_forever()").wait_for_line()
    result = trainer.server.cli("shell", job.name, "--", "sh", "-c", "ls; echo $TRAINING_JOB_NAME")
    assert result.stdout.split() == ["train.py", job.name]


def test_stack_folds_the_ranks_that_are_at_one_place(trainer):
    script = """
        if os.environ["RANK"] == "2":
            os.write(1, b"ready\\n"); time.sleep(601)
        os.write(1, b"ready\\n"); time.sleep(600)
    """
    settings = {
        "sagemaker_pytorch_ddp_enabled": "true",
        "sagemaker_mpi_num_of_processes_per_host": "2",
    }
    job = trainer.start(script, ResourceConfig=TWO, HyperParameters=settings).wait_for_line(times=4)
    most, other = trainer.server.cli("stack", job.name).stdout.split("\n\n")
    assert most.startswith("ranks 0, 1, 3 on algo-1, algo-2 (3 processes)") and "(600)" in most
    assert other.startswith("rank 2 on algo-2") and "(601)" in other
    stacks = json.loads(trainer.server.cli("stack", job.name, "--json").stdout)["stacks"]
    assert [len(each["processes"]) for each in stacks] == [3, 1]
    assert "no processes" in trainer.server.cli("stack", job.stop().name, check=False).stderr


def test_a_job_is_found_by_a_prefix_and_completed_by_the_shell(trainer):
    cli, stem = trainer.server.cli, unique("name")
    for name in (stem, f"{stem}-ab", f"{stem}-cd"):
        trainer.run("pass", TrainingJobName=name)
    for typed, meant in ((stem, stem), (f"{stem}-a", f"{stem}-ab"), ("last", f"{stem}-cd")):
        assert json.loads(cli("show", typed, "--json").stdout)["TrainingJobName"] == meant
    assert f"{stem}-cd, {stem}-ab." in cli("logs", f"{stem}-", check=False).stderr
    typing = f"""
        eval "$(trainshed completion bash)"
        COMP_WORDS=(trainshed logs {stem}-) COMP_CWORD=2
        _trainshed_completion trainshed; echo "${{COMPREPLY[@]}}"
    """
    offered = subprocess.check_output(
        ["bash", "-c", typing], env=trainer.server.environment, text=True
    )
    assert offered.split() == [f"{stem}-cd", f"{stem}-ab"]
