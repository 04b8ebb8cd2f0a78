"""Gives jobs a kind column, and moves each kind's own settings into the spec's `details`.

It works on plain JSON and imports none of our types, which will go on changing.
"""

import sqlite3
from typing import Any

from msgspec import json

Json = dict[str, Any]

_INDEXES = (
    "DROP INDEX jobs_in_brief",
    "CREATE INDEX jobs_in_brief ON jobs (id, name, kind, aws_name, status, created, modified)",
    "CREATE INDEX jobs_by_kind ON jobs (kind)",
    "CREATE INDEX jobs_by_aws_name ON jobs (aws_name)",
)


def upgrade(db: sqlite3.Connection) -> None:
    """Converts the jobs, and the specs that endpoints keep of their instances."""
    # Copies of what is in `spec`, to search by.
    db.execute("ALTER TABLE jobs ADD COLUMN kind TEXT NOT NULL DEFAULT ''")
    db.execute("ALTER TABLE jobs ADD COLUMN aws_name TEXT NOT NULL DEFAULT ''")
    for job_id, name in db.execute("SELECT id, name FROM jobs").fetchall():
        (stored,) = db.execute("SELECT spec FROM jobs WHERE id = ?", [job_id]).fetchone()
        spec = _converted_spec(_decoded(stored, f"job {name}"))
        db.execute(
            "UPDATE jobs SET kind = ?, aws_name = ?, spec = ? WHERE id = ?",
            (spec["details"]["type"], spec["aws_name"], json.encode(spec), job_id),
        )
    endpoints = db.execute("SELECT id, name, record FROM resources WHERE kind = 'endpoint'")
    for resource_id, name, stored in endpoints.fetchall():
        record = _decoded(stored, f"endpoint {name}")
        state = record["state"]
        for instance in (*state.get("live", []), *state.get("coming", [])):
            instance["spec"] = _converted_spec(instance["spec"])
        db.execute(
            "UPDATE resources SET record = ? WHERE id = ?", (json.encode(record), resource_id)
        )
    for statement in _INDEXES:
        db.execute(statement)


def _decoded(stored: bytes, owner: str) -> Json:
    try:
        return json.decode(stored, type=Json)
    except ValueError as error:
        raise sqlite3.DataError(f"the record of {owner} is damaged: {error}") from error


def _converted_spec(old: Json) -> Json:
    """Converts a spec whose name was `NAME`, `NAME.KIND` or `NAME.endpoint-NUMBER`."""
    spec = dict(old)
    aws_name, _, suffix = spec.pop("name").partition(".")
    kind = spec.pop("kind", "training")
    training: Json = {
        key: spec.pop(key)
        for key in ("hyperparameters", "metrics", "compress_output")
        if key in spec
    }
    serving = spec.pop("serving", None)
    config_files = spec.pop("extra_config", {})
    if kind == "training":
        details = training
    elif kind == "processing":
        # The copy that `trainshed shell` made of a serving job was of this kind, and has no file.
        details = {"job_config": config_files.get("processingjobconfig.json", {})}
    elif kind == "transform":
        details = {"serving": serving}
    else:
        details = {"serving": serving, "number": int(suffix.removeprefix("endpoint-"))}
    if parent := spec.get("parent"):
        parent_name, _, parent_kind = parent.partition(".")
        spec["parent"] = [parent_kind, parent_name]
    return {"aws_name": aws_name, "details": {"type": kind, **details}, **spec}
