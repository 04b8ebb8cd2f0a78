"""Reads the manual's pages, and follows their code blocks as a reader would.

Words after a block's language say what a reader does with it. GitHub doesn't show them.

    python, sh        It is run. A page's Python blocks share their variables, as cells do.
    file=PATH         It is saved under that name, and not run.
    sdk=2, sdk=3      Only a reader who has that version of the SageMaker SDK uses it.
    fails             Running it must fail.
    output            The last block that ran printed each of these lines. `...` is any text.
    skip="REASON"     A test can't run it.
"""

import json
import os
import re
import shlex
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from support.clients import NO_WAY_OUT, SDK2, SDK3
from support.server import BIN, REPOSITORY, TRAINSHED

DOCS = REPOSITORY / "docs"
PYTHONS = {"2": SDK2, "3": SDK3}
OPTIONS = {"file", "sdk", "fails", "output", "skip"}


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    options: dict[str, str]
    text: str


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks_of(page):
    blocks = []
    for token in parse(page):
        if token.type != "fence":
            continue
        place = f"{page.relative_to(REPOSITORY)}:{token.map[0] + 1}"
        language, *words = shlex.split(token.info) or ["text"]
        options = {name: value for name, _, value in (word.partition("=") for word in words)}
        assert options.keys() <= OPTIONS, f"{place}: unknown option in {token.info!r}"
        blocks.append(Block(place, language, options, token.content))
    return blocks


class Reader:
    """Follows pages against one server, with one version of the SDK.

    Importing an SDK takes seconds, so one Python process runs the Python blocks of every page.
    """

    def __init__(self, server, sdk, log):
        self.server = server
        self.sdk = sdk
        self.log = log
        programs = [Path(PYTHONS[sdk]).parent, BIN, os.environ["PATH"]]
        self.environment = server.base_environment | NO_WAY_OUT
        self.environment["PATH"] = os.pathsep.join(map(str, programs))
        self.environment["COLUMNS"] = "500"
        self.environment.pop("VIRTUAL_ENV", None)
        runner = Path(__file__).with_name("python_blocks.py")
        self.python = subprocess.Popen(
            [TRAINSHED, "run", "--", PYTHONS[sdk], "-P", runner, sysconfig.get_path("purelib")],
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self):
        self.python.communicate()

    def follow(self, page, folder):
        printed = ""
        for block in blocks_of(page):
            if "skip" in block.options or block.options.get("sdk", self.sdk) != self.sdk:
                continue
            if "file" in block.options:
                path = folder / block.options["file"]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(block.text)
            elif "output" in block.options:
                _assert_printed(block, printed)
            elif block.language in ("python", "sh"):
                printed = self._run(block, folder)

    def _run(self, block, folder):
        run = self._run_python if block.language == "python" else self._run_shell
        succeeded = run(block, folder)
        printed = self.log.read_text()
        assert succeeded == ("fails" not in block.options), f"{block.place}\n{printed}"
        return printed

    def _run_python(self, block, folder):
        request = {"code": block.text, "folder": str(folder), "log": str(self.log)}
        print(json.dumps(request), file=self.python.stdin, flush=True)
        return json.loads(self.python.stdout.readline())

    def _run_shell(self, block, folder):
        with self.log.open("w") as log:
            result = subprocess.run(
                ["bash", "-e", "-o", "pipefail", "-c", block.text],
                cwd=folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return result.returncode == 0


def _assert_printed(block, printed):
    for line in block.text.splitlines():
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        found = re.search(pattern, re.sub(r"[ \t]+", " ", printed))
        assert found, f"{block.place}: {line!r} isn't in\n{printed}"
