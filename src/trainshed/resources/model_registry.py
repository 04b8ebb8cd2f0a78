"""The model registry: packages, on their own or as numbered versions in a group."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trainshed.core.account import ACCOUNT_ID
from trainshed.core.errors import UserError
from trainshed.store.resources import NoSuchResource, Resource, ResourceStore

GROUP = "model-package-group"
PACKAGE = "model-package"


def key_of(name_or_arn: str) -> str:
    """Returns the name under which a package or a group is stored.

    Names that differ only in letter case are the same. A version's is `group/number`.
    """
    if not name_or_arn.startswith("arn:"):
        return name_or_arn.lower()
    if name_or_arn.split(":")[4:5] != [ACCOUNT_ID]:
        raise UserError(
            f"trainshed does not offer AWS Marketplace or other accounts' model packages, such as "
            f"{name_or_arn}. Register a model of your own with model.register()."
        )
    return name_or_arn.partition("/")[2].lower()


class ModelPackages:
    """Stores model packages and their groups, and numbers the versions in a group."""

    def __init__(self, resources: ResourceStore) -> None:
        self._resources = resources
        self._lock = threading.Lock()  # so that no version is added to a group that is going

    def get(self, kind: str, name_or_arn: str) -> Resource:
        if found := self._resources.find(kind, key_of(name_or_arn)):
            return found
        raise NoSuchResource(kind, name_or_arn)

    @contextmanager
    def edit(self, name_or_arn: str) -> Iterator[Resource]:
        with self._resources.edit(PACKAGE, self.get(PACKAGE, name_or_arn).name) as package:
            yield package

    def versions(self, group: Resource) -> list[Resource]:
        return self._resources.all(PACKAGE, f"{group.name}/")

    def add(self, resource: Resource) -> None:
        """Stores a group, or a package that is in no group."""
        resource.name = resource.name.lower()
        self._resources.add(resource)

    def add_version(self, group_name: str, package: Resource) -> Resource:
        """Stores a package as a group's next version. A request that is repeated adds nothing."""
        with self._lock:
            group, token = self.get(GROUP, group_name), package.request.get("ClientToken")
            for earlier in self.versions(group) if token else []:
                if earlier.request.get("ClientToken") == token:
                    return earlier
            with self._resources.edit(GROUP, group.name) as group:
                # Counted here, so that a deleted version's number never comes back.
                number = group.state["versions"] = group.state.get("versions", 0) + 1
            package.name = f"{group.name}/{number}"
            package.arn = f"{group.arn.replace(f':{GROUP}/', f':{PACKAGE}/')}/{number}"
            package.request |= {
                "ModelPackageGroupName": group.request["ModelPackageGroupName"],
                "ModelPackageVersion": number,
            }
            self._resources.add(package)
            return package

    def delete_group(self, name: str) -> None:
        with self._lock:
            group = self.get(GROUP, name)
            if versions := self.versions(group):
                raise UserError(
                    f"Model Package Group {name} cannot be deleted because it still contains "
                    f"Model Packages, such as {versions[0].arn}. Delete those first."
                )
            self._resources.delete(GROUP, group.name)

    def containers(self, name: str, specification: str | None) -> list[dict[str, Any]]:
        """Returns a package's containers, or raises UserError if it can't be deployed."""
        package = self.get(PACKAGE, name)
        request = package.request
        status = request.get("ModelApprovalStatus")
        if "ModelPackageVersion" in request and status != "Approved":
            raise UserError(
                f'Invalid approval status "{status}" for {package.arn}. Only an Approved version '
                "can be deployed: set its ModelApprovalStatus with UpdateModelPackage."
            )
        others = request.get("AdditionalInferenceSpecifications", [])
        known = {each["Name"]: each for each in others}
        chosen = (
            known.get(specification) if specification else request.get("InferenceSpecification")
        )
        if not chosen:
            named = f" named {specification}" if specification else ""
            raise UserError(f"{package.arn} has no InferenceSpecification{named} to deploy.")
        return list(chosen["Containers"])
