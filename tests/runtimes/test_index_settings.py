from pathlib import Path

import pytest

from trainshed.runtimes.index_settings import build_environment
from trainshed.runtimes.provider import RuntimeUnavailable


@pytest.fixture
def settings(tmp_path):
    def call(pip_conf="", **variables):
        (tmp_path / "pip.conf").write_text(pip_conf)
        environ = {"HOME": str(tmp_path), "PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
        return build_environment(environ | variables, Path("/caches"))

    return call


def test_pip_settings_reach_uv(settings):
    result = settings(
        "[global]\nindex_url = https://a.test/simple\nproxy = http://proxy.test:3128\n"
        "cert = /certs.pem\ntimeout = 90\n"
        "extra-index-url =\n  https://b.test/simple\n  https://u:p%40@c.test/simple\n"
    )
    assert result["UV_DEFAULT_INDEX"] == "https://a.test/simple"
    assert result["UV_EXTRA_INDEX_URL"] == "https://b.test/simple https://u:p%40@c.test/simple"
    assert result["ALL_PROXY"] == "http://proxy.test:3128"
    assert (result["SSL_CERT_FILE"], result["UV_HTTP_TIMEOUT"]) == ("/certs.pem", "90")


def test_uv_variables_beat_pip_variables_which_beat_the_file(settings):
    file = "[global]\nindex-url = https://file.test"
    pip = {"PIP_INDEX_URL": "https://pip.test"}
    assert settings(file, **pip)["UV_DEFAULT_INDEX"] == "https://pip.test"
    assert "UV_DEFAULT_INDEX" not in settings(file, **pip, UV_INDEX_URL="https://uv.test")


def test_caches_lie_under_the_root_unless_the_user_chose_a_place(settings):
    result = settings(UV_CACHE_DIR="/mine")
    assert (result["UV_CACHE_DIR"], result["RATTLER_CACHE_DIR"]) == ("/mine", "/caches/rattler")


def test_settings_for_the_users_own_project_stay_out(settings):
    assert not {"UV_CONSTRAINT", "VIRTUAL_ENV"} & set(settings(UV_CONSTRAINT="c", VIRTUAL_ENV="v"))


def test_a_broken_pip_conf_is_named_but_not_quoted(settings):
    with pytest.raises(RuntimeUnavailable, match=r"pip\.conf") as refusal:
        settings("index-url = https://user:hunter2@a.test")
    assert "hunter2" not in str(refusal.value)
