"""Which requirements may be kept for later jobs."""

from types import SimpleNamespace

import pytest

from trainshed.supervisor.sandbox.requirements import requirements_layer

PLAN = SimpleNamespace(
    requirements_cache="/cache",
    hosts=[SimpleNamespace(environment={})],
    runtime=SimpleNamespace(identity="runtime"),
)


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("ours == 1.0+cpu  # a comment\r\n\r\n", True),
        ("ours[extra,more]==1.0; python_version < '4'", True),
        ("--extra-index-url https://index.example/simple", True),
        ("ours", False),
        ("ours>=1.0", False),
        ("ours~=1.0", False),
        ("ours==1.*", False),
        ("ours; python_version == '3.11'", False),
        ("./ours", False),
    ],
)
def test_only_pinned_requirements_are_kept_so_a_job_never_gets_a_stale_version(
    tmp_path, line, is_kept
):
    (tmp_path / "requirements.txt").write_text(f"pinned==2.0\n{line}")
    assert (requirements_layer(PLAN, tmp_path) is not None) == is_kept
