import gzip
import io
import tarfile

import pytest

from trainshed.util.tar import MAX_HEADER_BYTES, BoundedMember, is_archive


def names_in(name, tar_format):
    archive = gzip.compress(tarfile.TarInfo(name).tobuf(tar_format) + bytes(1024))
    with tarfile.open(fileobj=io.BytesIO(archive), tarinfo=BoundedMember) as tar:
        return tar.getnames()


@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_name_is_read_and_a_huge_one_refused(tar_format):
    assert names_in("é" * 2000, tar_format) == ["é" * 2000]
    with pytest.raises(tarfile.TarError, match="name and attributes are larger than"):
        names_in("a" * MAX_HEADER_BYTES, tar_format)


def test_first_member_is_bounded_when_an_archive_is_recognised(tmp_path):
    for length, expected in ((200, True), (MAX_HEADER_BYTES, False)):
        (tmp_path / "model.tar").write_bytes(tarfile.TarInfo("a" * length).tobuf() + bytes(1024))
        assert is_archive(tmp_path / "model.tar") is expected
