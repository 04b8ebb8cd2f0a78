"""Keeps a run of `forecast` or `fix` from replacing the user's model on the Hugging Face Hub.

A missing repository is still made, since `push_to_hub` goes on to read it.
"""

import sys
from concurrent.futures import Future

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

NOTICE = "Nothing was pushed to the Hugging Face Hub, so the right to push wasn't tested."
# HfApi's other ways to add or delete files go through these.
WRITERS = (
    "create_commit",
    "preupload_lfs_files",
    "upload_file",
    "upload_folder",
    "upload_large_folder",
    "create_branch",
    "create_tag",
)


def _log(text: str) -> None:
    print(f"[trainshed] {text}", file=sys.stderr)


def adjust(module: "Any", tell: "Callable[[str], None]" = _log) -> None:
    """Adjusts `huggingface_hub.hf_api`, before other modules import its functions."""

    def skip(api: "Any", *args: "Any", **options: "Any") -> "Any":
        tell(NOTICE)
        if not options.get("run_as_future"):
            return None
        finished: Future[None] = Future()
        finished.set_result(None)
        return finished

    for name in WRITERS:
        replace_method(module, name, skip)


def replace_method(module: "Any", name: str, method: "Callable[..., Any]") -> None:
    """Replaces a method of HfApi, and the module's function of that name, if it has them."""
    if hasattr(module.HfApi, name):
        setattr(module.HfApi, name, method)
        setattr(module, name, getattr(module.api, name))
