"""Reads what a path says about a file's part in a checkpoint."""

import re
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

_WEIGHTS_SUFFIXES = frozenset(
    {".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".distcp", ".h5", ".hdf5", ".keras"}
    | {".pkl", ".pickle", ".joblib", ".npy", ".npz", ".msgpack", ".onnx", ".ubj", ".model"}
    | {".zip", ".tar", ".gz"}
)
# Formats in which an empty file, or one that is still open, is never a finished one.
STATE_SUFFIXES = _WEIGHTS_SUFFIXES | {".json", ".yaml", ".yml"}

_STEP = re.compile(r"(?:checkpoint|ckpt|chkpt|snapshot|step|epoch|iter(?:ation)?)s?[-_=.]?(\d+)")
_TRAILING_NUMBER = re.compile(r"(?:^|[-_=.])(\d+)(?:[-_.]\d+)*(?:\.[a-z][a-z0-9.]*)?$")
# As in ep10/ or it500.pt. Other words before a number may name a model or a part: gpt2, layer1.
_SHORT_STEP = re.compile(r"(?:^|[-_.])(?:e|ep|s|it|ck|cp|save|round|update)(\d+)(?:$|[-_.])")
# These numbers tell the parts of one save apart, and not one save from the next.
_PART_NUMBER = re.compile(
    r"\d+-of-\d+|(?<![a-z])(?:rank|shard|part|host|algo|node|worker|gpu|fold|seed|run|trial|version)"
    r"[-_=]?\d+"
)
_PART_NUMBER_OR_DIGITS = re.compile(rf"({_PART_NUMBER.pattern})|\d+")
_TEMPORARY = re.compile(
    r"(?<![a-z])tmp(?![a-z])|(?:^|/)\.?(?:tmp[a-z0-9_]{8}|temp[-_.][a-z])"
    r"|(?:[._]temp|\.(?:part|partial|incomplete|new|writing|saving)|~)(?:$|/)"
)
_LOG = re.compile(
    r"(?<![a-z])(?:logs?|tfevents|events|stdout|stderr)(?![a-z])"
    r"|\.(?:out|err|wandb)$"
)
_RESULTS = re.compile(r"(?<![a-z])(?:metrics|history)(?![a-z])")
_JSON_LOG = re.compile(r"(?:(?<![a-z])logs?|logger)\.json$")
_SETTINGS = re.compile(r"config|(?<![a-z])(?:args|hparams|vocab|tokenizer|readme)(?![a-z])")


class Step(NamedTuple):
    """One of the numbered saves in a folder, such as `checkpoint-500/` or `model_5.pt`."""

    parent: str
    number: int


class Name(NamedTuple):
    # The path without its step number. Files of one role succeed each other from save to save.
    role: str
    step: Step | None
    in_step_folder: bool
    temporary: bool  # it is meant to be renamed
    log: bool
    holds_state: bool
    holds_weights: bool  # its format is one for tensors, and not for a few values
    holds_settings: bool  # scripts often write these once, and not in every save
    best: bool  # scripts write these only when the score improves


@lru_cache(maxsize=65536)
def parse(path: str) -> Name:
    """Describes a path that is relative to the checkpoint folder."""
    parts = path.split("/")
    file_name = parts[-1].lower()
    suffix = PurePosixPath(file_name).suffix
    holds_state = suffix in STATE_SUFFIXES
    holds_settings = _SETTINGS.search(file_name) is not None
    log_pattern = _JSON_LOG if holds_state else _LOG
    role, step, in_step_folder = path, None, False
    if numbered := _numbered_part(parts):
        index, number = numbered
        step = Step("/".join(parts[:index]), number)
        in_step_folder = index < len(parts) - 1
        without_digits = _PART_NUMBER_OR_DIGITS.sub(lambda match: match[1] or "#", parts[index])
        below = [_STEP.sub("#", part) for part in parts[index + 1 :]]
        role = "/".join([*parts[:index], without_digits, *below])
    # In a numbered folder, results belong to that save and must stay as long as it does.
    running_results = not (holds_state or in_step_folder) and _RESULTS.search(file_name)
    return Name(
        role=role,
        step=step,
        in_step_folder=in_step_folder,
        temporary=_TEMPORARY.search(path.lower()) is not None,
        log=bool(log_pattern.search(file_name) or running_results),
        holds_state=holds_state,
        holds_weights=suffix in _WEIGHTS_SUFFIXES and not holds_settings,
        holds_settings=holds_settings,
        best="best" in path.lower(),
    )


def folders_above(path: str) -> list[str]:
    """Lists the folders that a path is in, from the outermost."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def _numbered_part(parts: list[str]) -> tuple[int, int] | None:
    """Finds the part of a path that numbers its save. Returns its index and the number."""
    lowered = [_PART_NUMBER.sub("", part.lower()) for part in parts]
    for pattern in (_STEP, _TRAILING_NUMBER, _SHORT_STEP):
        for index, part in enumerate(lowered):
            if numbers := pattern.findall(part):
                return index, int(numbers[-1])  # in epoch=1-step=500, the step
    return None
