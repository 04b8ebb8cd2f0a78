import io
import json
import pickle
import struct
import zipfile

import numpy as np
import pytest

from trainshed.supervisor.data.checkpoints.files import Integrity
from trainshed.supervisor.data.checkpoints.formats import check_format


class Storage(str):
    pass


class TorchPickler(pickle.Pickler):
    def persistent_id(self, value):
        return ("storage", "Float", str(value), "cpu", 4) if isinstance(value, Storage) else None


def torch_file(tensors, written):
    """Has the layout of torch.save's files, with the first `written` of its tensors."""
    pickled, buffer = io.BytesIO(), io.BytesIO()
    TorchPickler(pickled, protocol=2).dump([Storage(key) for key in range(tensors)])
    with zipfile.ZipFile(buffer, "w") as archive:
        if written is not None:
            archive.writestr("model/data.pkl", pickled.getvalue())
        for key in range(written or 0):
            archive.writestr(f"model/data/{key}", b"1234")
        archive.writestr("model/version", "3")
    return buffer.getvalue()


def safetensors_file():
    header = json.dumps({"__metadata__": {}, "w": {"data_offsets": [0, 64]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(64)


def npy_file():
    buffer = io.BytesIO()
    np.save(buffer, np.ones((3, 40)))
    return buffer.getvalue()


def check(name, content):
    return check_format(name, io.BytesIO(content), len(content))


FILES = {
    "model.pt": torch_file(tensors=12, written=12),
    "model.safetensors": safetensors_file(),
    "weights.npy": npy_file(),
    "state.json": b'{"step": 3, "loss": NaN, "history": [1, 2, 3, 4, 5, 6]}',
    "model.pkl": pickle.dumps(list(range(40))),
}


@pytest.mark.parametrize("name", FILES)
def test_a_whole_file_passes_and_one_that_is_cut_off_does_not(name):
    content = FILES[name]
    assert check(name, content) is not Integrity.BROKEN
    for length in (0, len(content) // 2, len(content) - 1):
        assert check(name, content[:length]) is Integrity.BROKEN, length


@pytest.mark.parametrize("written", [None, 0, 11])
def test_a_valid_zip_that_torch_closed_after_an_error_is_broken(written):
    assert check("model.pt", torch_file(tensors=12, written=written)) is Integrity.BROKEN


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", b'{"a": 1}\n{"a": 2}\n'), ("a.pt", b"anything"), ("a.json", b"[" * 10**5)],
    ids=["json lines", "another format", "too deep"],
)
def test_what_cannot_be_checked_is_unknown(name, content):
    assert check(name, content) is Integrity.UNKNOWN
