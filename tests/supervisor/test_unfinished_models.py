"""What doesn't count as a saved model."""

import pytest

NO_MODEL = "model-not-saved"


def in_background(shell, then_wait_for):
    return f"""
        subprocess.Popen({shell!r}, shell=True, cwd="/opt/ml/model")
        while not Path("/opt/ml/model", {then_wait_for!r}).exists(): time.sleep(0.01)
    """


@pytest.mark.parametrize("options", [{}, {"OutputDataConfig": {"CompressionType": "NONE"}}])
def test_empty_folders_empty_files_and_links_are_no_model(trainer, options):
    script = """
        os.chdir("/opt/ml/model"); os.makedirs("saved/variables")
        Path("model.pt").touch(); os.symlink("/tmp/elsewhere", "best.pt")
    """
    assert NO_MODEL in trainer.run(script, **options).log()


def test_a_model_beside_empty_files_counts(trainer):
    script = "os.chdir('/opt/ml/model'); Path('_SUCCESS').touch(); Path('w').write_text('1')"
    assert NO_MODEL not in trainer.run(script).log()


@pytest.mark.parametrize(
    "writer",
    [
        "(echo half; sleep 600) > weights",
        "while true; do echo more >> weights; sleep 0.05; done",
        "setsid sh -c 'exec 3> weights; sleep 600' &",
    ],
)
def test_a_job_fails_if_a_background_process_is_still_writing_its_model(trainer, writer):
    reason = trainer.run(in_background(writer, "weights"), "Failed").reason
    assert "was still writing /opt/ml/model/weights when the script exited" in reason
    assert "Wait for it" in reason


def test_a_background_process_that_only_writes_a_log_is_named_and_does_no_harm(trainer):
    script = in_background("exec sleep 600 > monitor.log", "monitor.log")
    job = trainer.run(script + "    Path('/opt/ml/model/w').write_text('whole')")
    assert job.files()["w"] == b"whole"
    assert "still running when the script exited, and were killed" in job.log()
