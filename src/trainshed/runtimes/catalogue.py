"""Chooses the recipe that replaces each of AWS's framework images."""

import dataclasses
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace
from packaging.version import Version

from trainshed.runtimes.errors import RuntimeUnavailable
from trainshed.runtimes.image_uri import Image
from trainshed.runtimes.package_lists import (
    PackageList,
    package_lists,
    requirements,
    torch_releases,
)
from trainshed.runtimes.recipe import Recipe
from trainshed.util.text import shorten

# AWS's own torch-xla is closed. This is the last public one for the images' Python 3.8.
_XLA_VERSION = "2.3.0"

_CHECKS = {
    "sklearn": "import sklearn.ensemble",
    "xgboost": "import sklearn, xgboost",
    "pytorch": "import torch, torchvision; torch.zeros(1).numpy()",
    "tensorflow": "import tensorflow",
}
_TRANSFORMERS_CHECKS = {
    "pytorch": "import datasets; from transformers import BertModel, Trainer",
    "tensorflow": "import datasets; from transformers import TFBertModel",
}

# Inference images with versions that no training image has, and the nearest that one does have.
_NEAREST_TENSORFLOW = {"1.13.0": "1.13.1", "2.7.0": "2.7.1", "2.12.1": "2.12.0", "2.16.1": "2.16.2"}
_NEAREST_TO_FIRST_XGBOOST = "0.90-2"
_NEAREST_HUGGINGFACE = {  # PyTorch and transformers
    ("2.1.0", "4.37.0"): ("2.1.0", "4.36.0"),
    ("2.6.0", "4.49.0"): ("2.5.1", "4.49.0"),
}


class ImageRecipe(NamedTuple):
    """Holds the recipe for an image, and notices of how its build differs from the image."""

    recipe: Recipe
    notices: tuple[str, ...]


def image_environment(image: Image) -> dict[str, str]:
    """Returns the environment variables that the real image sets."""
    if image.framework is None:
        return {"PYTHONUNBUFFERED": "1"}
    return {
        "LANG": "C.UTF-8",
        "LC_ALL": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONIOENCODING": "UTF-8",
        "PYTHONUNBUFFERED": "1",
        "SAGEMAKER_TRAINING_MODULE": f"sagemaker_{image.framework}_container.training:main",
    }


@lru_cache(maxsize=256)
def image_recipe_for(image: Image, gpu: bool) -> ImageRecipe:
    """Returns the recipe for one of AWS's images, or raises RuntimeUnavailable."""
    framework = image.framework
    if framework is None:
        raise unavailable(image, "it is not one of AWS's framework training images")
    if (image.python_version or "").startswith("2"):
        raise unavailable(image, "Python 2 is not supported")
    xla = image.compiler and framework == "pytorch"
    family = f"huggingface-{framework}" if image.huggingface else framework
    family += "-xla" if xla else ""
    asked, image = image, _matching_training_image(image)
    listed, version = _find_package_list(image, package_lists(family))
    lists = [listed]
    if image.huggingface or xla:
        # These are built on top of the plain framework image.
        lists.insert(0, next(each for each in package_lists(framework) if version in each.versions))
    python = _choose_python(image, lists[0].python)
    transformers = f"transformers{listed.transformers}" if listed.transformers else None
    packages = requirements("setuptools wheel", *(each.packages for each in lists))
    checks = ["import boto3, pandas, pip", _CHECKS[framework]]
    if transformers:
        checks.append(_TRANSFORMERS_CHECKS[framework])
    recipe = Recipe(
        label="-".join(filter(None, (family, version, transformers, f"py{python}"))),
        python=python,
        packages=tuple(word.format(transformers=listed.transformers) for word in packages),
        as_of=listed.date,
        check="\n".join(checks),
    )
    notices = [
        f"The image is rebuilt from its package list of {listed.date}, without its system "
        "packages. AWS's own additions (smdebug, the training toolkit) are stand-ins."
    ]
    if image.repository == "xgboost":
        notices.append(
            f"AWS's xgboost:{image.tag} is a closed build of XGBoost {asked.framework_version}; "
            f"this is the nearest open image, sagemaker-xgboost:{version}."
        )
    elif image != asked:
        notices.append(f"No training image has this tag's versions; it runs on {recipe.label}.")
    if xla:
        recipe, differences = _with_xla(recipe, version)
    elif framework == "pytorch":
        recipe, differences = _with_torch(recipe, version, gpu)
    elif framework == "tensorflow":
        recipe, differences = _with_tensorflow(recipe, version, gpu)
        if image.compiler:
            differences.append("AWS's Training Compiler is closed; this is stock TensorFlow.")
    else:
        differences = []
    return ImageRecipe(recipe, (*notices, *differences))


def _matching_training_image(image: Image) -> Image:
    """Returns the training image whose environment will serve an inference image.

    A model is served in the environment that trained it, so that nothing is built twice.
    """
    if image.repository == "xgboost":
        return dataclasses.replace(image, framework_version=_NEAREST_TO_FIRST_XGBOOST)
    if not image.inference:
        return image
    if image.framework == "tensorflow" and image.framework_version in _NEAREST_TENSORFLOW:
        nearest = _NEAREST_TENSORFLOW[image.framework_version]
        return dataclasses.replace(image, framework_version=nearest)
    for (torch, transformers), training_versions in _NEAREST_HUGGINGFACE.items():
        if _matches_version(image.framework_version, torch) and _matches_version(
            image.transformers_version, transformers
        ):
            return dataclasses.replace(
                image,
                framework_version=training_versions[0],
                transformers_version=training_versions[1],
                python_version=None,
            )
    return image


def _find_package_list(image: Image, candidates: list[PackageList]) -> tuple[PackageList, str]:
    """Returns the package list for an image's tag, and the full framework version.

    A short version means its newest patch release, as it does in AWS's registry.
    """
    matches = [
        (listed, version)
        for listed in candidates
        for version in listed.versions
        if _matches_version(image.framework_version, version)
        and (
            not listed.transformers
            or _matches_version(image.transformers_version, listed.transformers)
        )
    ]
    if matches:
        return matches[-1]
    known = _join_newest_first(
        f"{_minor(version)}-transformers{_minor(listed.transformers)}"
        if listed.transformers
        else version
        for listed in candidates
        for version in listed.versions[-1:]
    )
    raise unavailable(image, "there is no package list for that tag", f"Known versions: {known}")


def _matches_version(wanted: str | None, version: str) -> bool:
    """Returns whether a version is the wanted one, or a patch release of it."""
    return wanted is not None and (version == wanted or version.startswith(f"{wanted}."))


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _join_newest_first(words: Iterable[str]) -> str:
    return ", ".join(reversed(dict.fromkeys(words)))


def _choose_python(image: Image, offered: tuple[str, ...]) -> str:
    if image.python_version in (None, "3"):
        return offered[0]
    if image.python_version not in offered:
        raise unavailable(image, f"that version comes with Python {' or '.join(offered)}")
    return image.python_version


def _with_torch(recipe: Recipe, version: str, gpu: bool) -> tuple[Recipe, list[str]]:
    """Adds PyTorch to a recipe, as a CPU build where that will do, and returns any notices."""
    release = torch_releases()[version]
    pins = [f"torch=={version}", f"torchvision=={release.vision}"]
    pins += [f"torchaudio=={release.audio}"] if release.audio else []
    recipe = replace(recipe, packages=requirements(*recipe.packages, *pins))
    if gpu or not release.cpu:
        return recipe, []
    notices = ["PyTorch is conda-forge's CPU build, since the job has no GPU."]
    if release.audio and not any(spec.startswith("torchaudio") for spec in release.cpu):
        notices.append("torchaudio is left out: it has no CPU build for this PyTorch.")
    return replace(
        recipe,
        label=f"{recipe.label}-cpu",
        conda=tuple(f"{spec} cpu*" for spec in (f"pytorch =={version}", *release.cpu)),
        withheld=("torch", "torchvision", "torchaudio", "triton", "nvidia-*-cu1?", "cuda-*"),
    ), notices


def _with_xla(recipe: Recipe, version: str) -> tuple[Recipe, list[str]]:
    """Adds the public torch-xla to a recipe, and returns a notice that says so."""
    # torch-xla links against the index's own build of torch, so no CPU build will do.
    recipe, _ = _with_torch(recipe, _XLA_VERSION, gpu=True)
    notice = (
        f"AWS's Training Compiler is closed; this is public torch-xla {_XLA_VERSION} on "
        f"PyTorch {_XLA_VERSION}, where the image has PyTorch {version}."
    )
    return replace(
        recipe,
        packages=requirements(*recipe.packages, f"torch-xla=={_XLA_VERSION}"),
        expose_libpython=True,
        check=f"import torch_xla\n{recipe.check}",
    ), [notice]


def _with_tensorflow(recipe: Recipe, version: str, gpu: bool) -> tuple[Recipe, list[str]]:
    """Adds TensorFlow's CPU or GPU build to a recipe, and returns any notices."""
    release = Version(version)
    # Before 2.1 the plain name was the CPU build; since then it is the GPU build.
    split = release >= Version("2.1")
    notices = []
    if not gpu:
        package = "tensorflow-cpu" if split else "tensorflow"
    elif release >= Version("2.14"):
        package = "tensorflow[and-cuda]"
    else:
        package = "tensorflow" if split else "tensorflow-gpu"
        notices.append(f"TensorFlow {version} uses the GPU only if its CUDA libraries are there.")
    return replace(
        recipe,
        label=recipe.label if gpu else f"{recipe.label}-cpu",
        packages=requirements(*recipe.packages, f"{package}=={version}"),
        # tensorflow-text asks for the GPU build, which would overwrite the CPU build's files.
        withheld=("tensorflow",) if package == "tensorflow-cpu" else (),
    ), notices


def unavailable(image: Image, cause: str, afterword: str = "") -> RuntimeUnavailable:
    """Makes the error for an image that can't be provided, with advice on mapping it."""
    name = image.uri.rpartition("/")[2] or image.uri
    glob = "*" + re.sub(r"([*?[])", r"[\1]", name[:200]) + ("*" if len(name) > 200 else "")
    return RuntimeUnavailable(
        f"Can't provide the image {shorten(name, 120)}: {cause}",
        fix="To run it in a Python environment of your own, add this to "
        "$TRAINSHED_HOME/config.toml:\n"
        f"[runtimes.{json.dumps(glob, ensure_ascii=False)}]\n"
        f'python = "/path/to/venv/bin/python"\n{afterword}'.rstrip(),
    )
