"""Deeply nested folders, and archives past the limits."""

import gzip
import io
import sys
import tarfile

import pytest
from support.ending import DEPTH, NEST, repeated_member
from support.jobs import tarball

from trainshed.core.errors import UserError
from trainshed.supervisor.data import unpacking
from trainshed.util.file_trees import remove_tree
from trainshed.util.tar import has_more_members_than


def test_a_job_with_deep_folders_everywhere_completes_and_can_be_removed(server, trainer):
    script = f"""{NEST}
nest("/opt/ml/model", "longer"); nest("/tmp", "longer"); nest("/opt/ml/output/data", "d")
os.chdir("/opt/ml/code")
for _ in range({DEPTH}): os.chdir("source")
report(shipped=open("leaf").read())
"""
    job = trainer.run(script, files={"source/" * DEPTH + "leaf": "here"})
    assert job.reported() == {"shipped": "here"}
    assert job.files() == {"longer/" * DEPTH + "leaf": b"deep"}
    assert job.files("output") == {"d/" * DEPTH + "leaf": b"deep"}
    server.cli("rm", job.name)


def test_a_kept_disk_with_deep_folders_survives_gc_and_goes_with_rm(server, trainer):
    script = f"{NEST}nest('/opt/ml/model', 'longer')"
    job = trainer.run(script, "Failed", OutputDataConfig={"S3OutputPath": "s3://not-there/out"})
    plans = server.home.glob("work/[0-9]*/*/plan.json")
    (folder,) = (plan.parent for plan in plans if job.name in plan.read_text())
    server.cli("gc", "--dry-run")
    server.cli("rm", "--force", job.name)
    assert not folder.exists()


def test_train_brings_a_deeply_nested_model_back(server, tmp_path):
    (tmp_path / "train.py").write_text(f"import os{NEST}os.mkdir('out'); nest('out', 'd')")
    try:
        server.cli("train", "--python", sys.executable, "--out", "out", "train.py", cwd=tmp_path)
        assert (tmp_path / "out" / ("d/" * DEPTH) / "leaf").read_text() == "deep"
    finally:
        remove_tree(tmp_path / "out")


def test_an_archive_past_the_file_limit_is_refused_before_much_of_it_is_unpacked(tmp_path):
    (archive := tmp_path / "many.tar.gz").write_bytes(repeated_member("file", 0, 1_000_001))
    unpacked = []
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="1,000,000 files"):
        patch.setattr(unpacking._Unpacker, "add", lambda self, member: unpacked.append(member))
        unpacking.unpack_code(archive, tmp_path / "code", 2**30, lambda: None)
    assert len(unpacked) < 10_000


@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_are_counted_as_tarfile_counts_them(tmp_path, tar_format):
    inner = gzip.decompress(tarball({f"inner-{number}": "" for number in range(20)}))
    with tarfile.open(archive := tmp_path / "a.tar.gz", "w:gz", format=tar_format) as tar:
        for name, content in {"é" * 200: b"x", "empty": b"", "inner.tar": inner}.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 0.5 * (tar_format == tarfile.PAX_FORMAT)
            tar.addfile(member, io.BytesIO(content))
        tar.add(tmp_path, "folder", recursive=False)
    with tarfile.open(archive) as tar:
        assert [has_more_members_than(n, tar, lambda: None) for n in (3, 4)] == [True, False]


def test_hard_links_count_towards_the_size_limit(tmp_path):
    with tarfile.open(archive := tmp_path / "a.tar", "w") as tar:
        member = tarfile.TarInfo("original")
        member.size = 1000
        tar.addfile(member, io.BytesIO(bytes(1000)))
        for number in range(20):
            link = tarfile.TarInfo(f"link-{number}")
            link.type, link.linkname = tarfile.LNKTYPE, "original"
            tar.addfile(link)
    with pytest.raises(UserError, match="unpacks to more than"):
        unpacking.unpack_code(archive, tmp_path / "code", 5000, lambda: None)
    assert (tmp_path / "code/link-0").read_bytes() == bytes(1000)
