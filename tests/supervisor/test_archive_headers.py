import gzip
import io
import tarfile

import pytest

from trainshed.model.archives import MAX_HEADER_BYTES, BoundedMember


def names_in(name, tar_format):
    archive = gzip.compress(tarfile.TarInfo(name).tobuf(tar_format) + bytes(1024))
    with tarfile.open(fileobj=io.BytesIO(archive), tarinfo=BoundedMember) as tar:
        return tar.getnames()


@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_name_is_read_and_a_huge_one_refused(tar_format):
    assert names_in("é" * 2000, tar_format) == ["é" * 2000]
    with pytest.raises(tarfile.TarError, match="name and attributes are larger than"):
        names_in("a" * MAX_HEADER_BYTES, tar_format)
