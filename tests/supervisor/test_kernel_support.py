import pytest

from trainshed.core.errors import UserError
from trainshed.supervisor.monitor import usage


def test_a_kernel_that_lists_no_children_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(usage, "CHILDREN_FILE", str(tmp_path / "children"))
    with pytest.raises(UserError, match="CONFIG_PROC_CHILDREN"):
        usage.require_process_lists()
