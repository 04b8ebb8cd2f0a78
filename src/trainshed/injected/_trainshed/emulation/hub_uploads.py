"""Keeps an emulated run from making a repository, or pushing its placeholder weights to one."""

from typing import Any

from ..hooks import hub_uploads
from . import report


def adjust(module: Any) -> None:
    def create_repo(api: Any, repo_id: str, *args: Any, **options: Any) -> Any:
        owned = repo_id if "/" in repo_id else f"user/{repo_id}"
        return module.RepoUrl(f"{api.endpoint}/{owned}", endpoint=api.endpoint)

    hub_uploads.adjust(module, report.note)
    hub_uploads.replace_method(module, "create_repo", create_repo)
