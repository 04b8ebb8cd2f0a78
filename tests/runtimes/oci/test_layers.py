"""What an image may unpack to. tests/runtimes/test_custom_images.py runs whole images."""

import gzip
import shutil
import tarfile
import threading

import pytest
from support.images import layer, save_image
from support.server import CACHE

from trainshed.runtimes.oci import layers
from trainshed.runtimes.provider import Runtimes, RuntimeUnavailable
from trainshed.util.file_trees import remove_tree
from trainshed.util.units import MIB


def test_an_image_is_refused_before_it_takes_the_disk_that_is_kept_free(tmp_path):
    # The header is enough: nothing of the file may be written.
    free, member = shutil.disk_usage(tmp_path).free, tarfile.TarInfo("large")
    member.size = free // 2
    archive = save_image(tmp_path / "a.tar", member.tobuf() + bytes(1024))
    runtimes = Runtimes(tmp_path / "runtimes", CACHE / "tools")
    with pytest.raises(RuntimeUnavailable, match=r"would leave less than .* disk free"):
        runtimes.unpack("own", str(archive), print, threading.Event(), free * 3 // 4)
    assert runtimes.installed() == []


@pytest.mark.parametrize("compress", [bytes, gzip.compress, layers.zstd.compress])
def test_a_layers_names_and_their_number_are_bounded(tmp_path, monkeypatch, compress):
    def apply(entries):
        (tmp_path / "layer").write_bytes(compress(layer(entries)))
        layers.apply_layer(tmp_path / "layer", tmp_path / "root", lambda size: None)

    monkeypatch.setattr(layers, "MAX_MEMBERS", 2)
    apply({"a": "one", "b": "two"})
    assert (tmp_path / "root/b").read_text() == "two"
    with pytest.raises(layers.UNREADABLE, match="more than 2 files"):
        apply(dict.fromkeys("abc", ""))
    with pytest.raises(layers.UNREADABLE, match="name and attributes are larger"):
        apply({"a" * MIB: ""})


def test_a_layer_may_add_and_hide_1500_nested_folders(tmp_path):
    def apply(entries):
        (tmp_path / "layer").write_bytes(layer(entries))
        layers.apply_layer(tmp_path / "layer", tmp_path / "root", lambda size: None)

    try:
        apply({"d/" * 1500 + "leaf": "deep"})
        assert (tmp_path / "root" / ("d/" * 1500) / "leaf").read_text() == "deep"
        apply({".wh.d": ""})
        assert not (tmp_path / "root/d").exists()
    finally:
        remove_tree(tmp_path / "root")
