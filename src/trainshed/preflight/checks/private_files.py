"""Finds secrets and other files that shouldn't be uploaded with the code."""

import re
from collections.abc import Iterator
from posixpath import basename

from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.rule import all_rules
from trainshed.preflight.context import CheckContext, join_names, warn_of_risk
from trainshed.preflight.interpreter.facts import ProgramPoint
from trainshed.util.units import MIB, format_size

CAUSE = Cause.PRIVATE_FILES_SHIPPED
MAX_SEARCHED_BYTES = 2 * MIB
_PRIVATE_NAME = re.compile(
    r"\.env(\.(?!example|sample|template|dist)\w+)?|id_(rsa|ed25519|ecdsa)|\.netrc|\.pypirc"
    r"|\.git-credentials|credentials(\.json)?|kaggle\.json|secrets?\.(ya?ml|json|toml)"
)
_SEARCHED = (".py", ".sh", ".pem", ".key", ".cfg", ".toml")
# Each starts with fixed text, which makes the search quick.
_SECRETS = {
    "an AWS access key": re.compile(rb"AKIA(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}\b"),
    "a Hugging Face token": re.compile(rb"hf_(?![xX]{8})(?=[a-z]*[A-Z])[A-Za-z0-9]{34}\b"),
    "a GitHub token": re.compile(rb"gh[pousr]_[A-Za-z0-9]{36}\b"),
    "a private key": re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s+[\w+/]{20}"),
}
_UPLOADED = "all of source_dir is put in S3, where anyone who can read the bucket can read it"


def check(context: CheckContext) -> Iterator[Finding]:
    code = context.job.code
    if code is None:
        return
    fix = all_rules()[CAUSE].fix
    history = [size for path, size in code.sizes.items() if "/.git/" in f"/{path}"]
    if history:
        summary = f"source_dir holds a .git folder ({format_size(sum(history))})"
        yield warn_of_risk(
            None, CAUSE, summary, "keep the job's code in a folder of its own", _UPLOADED
        )
    if private := [path for path in code.sizes if _PRIVATE_NAME.fullmatch(basename(path))]:
        point = ProgramPoint(private[0], None, "", sure=False)
        yield warn_of_risk(point, CAUSE, f"source_dir holds {join_names(private)}", fix, _UPLOADED)
    searched = 0
    for path in (path for path in code.sizes if path.endswith(_SEARCHED)):
        if (searched := searched + code.sizes[path]) > MAX_SEARCHED_BYTES:
            return
        content = code.read(path) or b""
        for what, pattern in _SECRETS.items():
            if found := pattern.search(content):
                # Without the line itself, which would put the secret in the log.
                point = ProgramPoint(
                    path, content[: found.start()].count(b"\n") + 1, "", sure=False
                )
                yield warn_of_risk(
                    point, CAUSE, f"{path} holds what looks like {what}", fix, _UPLOADED
                )
