"""Writes an upgrade fixture with jobs of every kind. Never rewrite one that is committed.

    git archive COMMIT src | tar -x -C OLD
    PYTHONPATH=tests python -m faults.write_busy_home OLD/src tests/faults/homes/NAME

The server is killed while jobs run. Their supervisors then finish without it, so their events and
results wait in work/. The endpoint's supervisor is killed, as it would be by a reboot.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil
from faults import every_kind, write_home
from support.isolation import keep_clients_off_aws
from support.server import REPOSITORY, Server, wait_for, workspace_of

from trainshed.client import daemon
from trainshed.store.layout import Home

ANSWERS = "answers.json"
# The system's Python, so that the jobs' records name no folder of the writer's.
SYSTEM_RUNTIME = f'[runtimes.{every_kind.IMAGE}]\npython = "/usr/bin/python3"\n'


def populate(server):
    """Fills the home, and returns what the server then says of the jobs that have ended."""
    connection = daemon.find_server(Home(server.home))
    every_kind.populate(server, partial(connection.call, "trainshed"))
    return every_kind.answers_about_ended_jobs(server)


def supervisors_of(server):
    """Maps each attempt's folder to its supervisor."""
    found = {}
    for process in psutil.process_iter(["cmdline"]):
        if "trainshed.supervisor" in (process.info["cmdline"] or []):
            folder = workspace_of(process)
            if folder and folder.is_relative_to(server.home):
                found.setdefault(folder, process)
    return found


def main(source, target):
    # A plan holds the server's proxy and index settings, which are the writer's own business.
    os.environ.clear()
    os.environ["PATH"] = os.defpath
    keep_clients_off_aws()
    with tempfile.TemporaryDirectory() as scratch:
        code = shutil.copytree(source, Path(scratch, "src"))
        user = Path(scratch, "user")
        user.mkdir()
        server = Server(
            Path(scratch, "home"),
            f"{write_home.CONFIG}\n{SYSTEM_RUNTIME}{every_kind.CONFIG}",
            {"PYTHONPATH": str(code), "HOME": str(user)},
            shared=(),
        )
        keys = {"access_key": "SHEDDUMMYDUMMYDUMMY0", "secret_key": "dummy"}
        (server.home / "keys.json").write_text(json.dumps(keys))
        (server.home / "master.key").write_text("00" * 32 + "\n")
        try:
            write_home.populate(server.start())
            answers = populate(server)
            server.kill()
            every_kind.release(server)
            wait_for(lambda: len(supervisors_of(server)) == 2)  # the endpoint's and the shell's
        finally:
            server.kill()
            for supervisor in supervisors_of(server).values():
                with suppress(psutil.NoSuchProcess):
                    supervisor.kill()
        _copy(server.home, target, scratch)
        (target / ANSWERS).write_text(json.dumps(answers, indent=1) + "\n")
        for file in filter(Path.is_file, target.rglob("*")):
            content = file.read_bytes().replace(b'"target":"/root/', b"")  # inside the sandbox
            for path in (scratch, REPOSITORY, Path.home()):
                assert f"{path}/".encode() not in content, f"{file} names {path}"


def _copy(home, target, scratch):
    """Copies what a server needs of the home, with dummies for the jobs' keys and the paths."""
    for name in ("objects", "logs"):
        shutil.copytree(home / name, target / name)
    patterns = ("keys.json", "master.key", "work/*/*/*.json*", "work/*/*/outbox/*")
    for file in (file for pattern in patterns for file in home.glob(pattern)):
        copy = target / file.relative_to(home)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    dummies = {scratch: "/nonexistent"}
    with closing(sqlite3.connect(home / "trainshed.db", isolation_level=None)) as db:
        for number, access, secret in db.execute("SELECT id, access_key, secret_key FROM jobs"):
            dummies |= {access: f"SHEDDUMMY{number}", secret: "dummy"}
        db.execute("UPDATE jobs SET access_key = 'SHEDDUMMY' || id, secret_key = 'dummy'")
        db.execute("VACUUM INTO ?", [str(target / "trainshed.db")])
    for plan in target.glob("work/*/*/plan.json"):
        text = plan.read_text()
        for real, dummy in dummies.items():
            text = text.replace(real, dummy)
        plan.write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
