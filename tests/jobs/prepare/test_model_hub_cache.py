"""What jobs download from model hubs."""

import pytest
from support.jobs import UNCHECKED, Trainer, unique

LOOK = """
    cache = Path.home() / ".cache"
    folders = ("huggingface/hub", "torch/hub", "huggingface")
    marks = [cache / name / os.environ["MARK"] for name in folders]
    report(found=[mark.exists() for mark in marks], token=os.environ.get("HF_TOKEN"))
    for mark in marks:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
"""
NOTHING = [False, False, False]


@pytest.mark.one_machine
def test_downloads_reach_later_jobs_that_have_internet_and_the_same_token(trainer):
    mark = {"MARK": unique("mark")}
    assert trainer.run(LOOK, Environment=mark).reported()["found"] == NOTHING
    later = trainer.start(LOOK, Environment=mark, ResourceConfig={"InstanceCount": 2})
    isolated = trainer.start(LOOK, Environment=mark, EnableNetworkIsolation=True)
    with_token = trainer.start(LOOK, Environment=mark | {"HF_TOKEN": "hf_other"})
    assert [seen["found"] for seen in later.wait().reports()] == [[True, True, False]] * 2
    assert isolated.wait().reported()["found"] == NOTHING
    assert with_token.wait().reported()["found"] == NOTHING


@pytest.mark.one_machine
def test_the_token_passes_only_when_asked(new_server, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfhf_saved\r\n")
    server = new_server(environment={"HF_HOME": str(tmp_path)})
    trainer, mark = Trainer(server), {"MARK": "mark"}
    assert trainer.run(LOOK, Environment=mark).reported()["token"] is None
    server.configure("[hubs]\npass_token = true")
    job = trainer.run(LOOK, Environment=mark)
    assert job.reported()["token"] == "hf_saved"
    assert "hf_saved" not in str(job.describe())
    assert trainer.run(LOOK, Environment=mark | {"HF_TOKEN": "own"}).reported()["token"] == "own"
    server.configure("[hubs]\ncache = false")
    assert trainer.run(LOOK, Environment=mark).reported()["found"] == NOTHING


@pytest.mark.heavy
def test_a_model_is_downloaded_once_and_not_at_all_without_internet(trainer):
    script = """
        from huggingface_hub import hf_hub_download
        path = hf_hub_download("distilbert/distilgpt2", "config.json")
        report(inode=os.stat(path).st_ino)
    """
    image = "huggingface-pytorch-training:2.5.1-transformers4.49.0-gpu-py311"
    first, second = (trainer.run(script, image=image).reported() for _ in range(2))
    assert first == second
    cut_off = trainer.run(script, "Failed", image=image, EnableNetworkIsolation=True, **UNCHECKED)
    assert "network-unreachable" in trainer.server.cli("explain", "--json", cut_off.name).stdout


@pytest.mark.heavy
def test_hosts_take_turns_to_unpack_a_torch_hub_repository(trainer):
    script = """
        import torch, zipfile
        def download(url, path, **_):
            report(downloaded=True)
            with zipfile.ZipFile(path, "w") as archive:
                archive.mkdir("repo")
                archive.writestr("repo/hubconf.py", "def answer(): return 42")
            time.sleep(2)
        torch.hub.download_url_to_file = download
        repository = f"owner/{os.environ['MARK']}:main"
        report(answer=torch.hub.load(repository, "answer", trust_repo=True, skip_validation=True))
    """
    options = {"Environment": {"MARK": unique("repo")}, "ResourceConfig": {"InstanceCount": 2}}
    reports = trainer.run(script, image="pytorch-training:2.8.0-cpu-py312", **options).reports()
    assert reports.count({"downloaded": True}) == 1 and reports.count({"answer": 42}) == 2
