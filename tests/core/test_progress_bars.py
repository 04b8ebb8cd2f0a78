"""What a script prints while a progress bar is active is never taken for part of the bar."""

import zipfile

import pytest

from trainshed.core.progress_bars import latest_pieces, split_line
from trainshed.diagnosis.diagnose import diagnose
from trainshed.diagnosis.live import LiveChecks
from trainshed.diagnosis.parsing.log import read_log

BARS = [
    " 10%|█         | 3/30 [00:01<00:09,  2.91it/s]",
    "Epoch 2:  10%|#   | 3/30 [1:00:01<?, ?it/s, loss=0.5, shape=[1, 2]]  ",
    "model.bin:  10%|#   | 3.1M/30.5M [00:01<00:09, 2.9MB/s]",
    "\x1b[32m 10%\x1b[0m|#   | 3/30 [00:01<00:09,  2.91it/s]\x1b[A",
    "12it [00:01,  9.10it/s]",
    "Map: 1200 examples [00:01, 910.00 examples/s]",
    " 3/30 [==>...........] - ETA: 1s - loss: 0.5000 - acc: 1.0e-04\b\b\b",
    "\x1b[1m 3/30\x1b[0m \x1b[32m━━\x1b[0m━━━━ \x1b[1m1s\x1b[0m 10ms/step - loss: 0.5000",
    "   ━━━━╸━━━━━ 1.2/3.4 MB 5.0 MB/s eta 0:00:01 ",
]


@pytest.mark.parametrize("bar", BARS)
@pytest.mark.parametrize("text", ["loss 0.5", "[INFO] step [3]", "{'loss': 0.5}"])
def test_text_is_told_from_the_bar_before_or_after_it(bar, text):
    assert [piece.is_bar for piece in split_line(f"\r{bar}\r{bar}")] == [True, True]
    for line in (f"\r{bar}{text}", f"\r{bar}\r   \r{text}", text + f"\r{bar}" * 9):
        assert [piece.text for piece in latest_pieces(line) if not piece.is_bar] == [text]


def test_metrics_the_log_and_a_bundle_have_what_was_printed_beside_a_bar(trainer, tmp_path):
    script = """
        from tqdm import tqdm
        for step in tqdm(range(9), mininterval=0):
            if step == 1: print("no validation data", end="", flush=True)
            if step == 8: print(f"loss {1 / step}", flush=True)
    """
    metrics = {"MetricDefinitions": [{"Name": "loss", "Regex": "^loss (.*)$"}]}
    job = trainer.run(script, AlgorithmSpecification=metrics)
    assert [each["Value"] for each in job.describe()["FinalMetricDataList"]] == [0.125]
    trainer.server.cli("bundle", job.name, "-o", tmp_path / "b.zip")
    with zipfile.ZipFile(tmp_path / "b.zip") as bundle:
        bundled = "\n".join(bundle.read(name).decode() for name in bundle.namelist())
    for shown in (bundled, trainer.server.cli("logs", job.name).stdout):
        assert "no validation data" in shown and "loss 0.125" in shown


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        (["ModuleNotFoundError: No module named 'timm'"], "missing-module"),
        (["loss nan", "loss nan"], "numeric-divergence"),
    ],
)
def test_what_is_printed_after_a_bar_is_diagnosed(printed, cause):
    log = "".join(f"\r{BARS[0]}{line}\n" for line in printed)
    assert [finding.cause for finding in diagnose(read_log(log))] == [cause]


def test_a_running_job_is_warned_of_a_loss_printed_after_a_bar_that_shows_another():
    assert LiveChecks([]).read_lines("algo-1", [f"\r{BARS[1]}loss nan"])
