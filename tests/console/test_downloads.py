import io
import zipfile
from urllib.request import ProxyHandler, build_opener

from support.jobs import Trainer


def test_a_bundle_comes_from_this_server_though_its_shell_named_a_teams(new_server):
    server = new_server(wrapper=["env", "TRAINSHED_URL=http://127.0.0.1:9"])
    job = Trainer(server).run("pass")
    link = server.cli("ui", "--print-url").stdout.strip()
    with build_opener(ProxyHandler({})).open(
        link.replace("?", f"jobs/{job.name}/bundle?")
    ) as reply:
        assert "report.md" in zipfile.ZipFile(io.BytesIO(reply.read())).namelist()
