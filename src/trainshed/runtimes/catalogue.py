"""Chooses the recipe that replaces each of AWS's framework images."""

from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace
from packaging.version import Version

from trainshed.runtimes.cuda import Cards
from trainshed.runtimes.errors import unavailable
from trainshed.runtimes.image_uri import LAMBDA, Image
from trainshed.runtimes.list_choice import ListChoice, choose_list, loosened, minor
from trainshed.runtimes.llm_engines import engine_recipe
from trainshed.runtimes.package_lists import PackageList, package_lists, requirements
from trainshed.runtimes.recipe import Recipe
from trainshed.runtimes.torch_builds import with_cpu_torch, with_cuda_torch, with_torch

# AWS's own torch-xla is closed. This is the last public one for the images' Python 3.8.
_XLA_VERSION = "2.3.0"
_FLASH_ATTN = "flash-attn"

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
# The lists of these frameworks pin the framework's own package.
_OWN_PACKAGES = {"sklearn": "scikit-learn", "xgboost": "xgboost"}
# TensorFlow Serving had this release, and TensorFlow itself had not.
_TENSORFLOW_FOR_SERVING_RELEASE = {"1.13.0": "1.13.1"}


class ImageRecipe(NamedTuple):
    """Holds the recipe for an image, and notices of how its build differs from the image."""

    recipe: Recipe
    notices: tuple[str, ...]


def image_environment(image: Image) -> dict[str, str]:
    """Returns the environment variables that the real image sets."""
    if image.framework in (None, LAMBDA):
        return {"PYTHONUNBUFFERED": "1"}
    environment = {
        "LANG": "C.UTF-8",
        "LC_ALL": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONIOENCODING": "UTF-8",
        "PYTHONUNBUFFERED": "1",
    }
    if image.llm_server:  # for our server, which answers as that release does
        environment["TRAINSHED_LLM_RELEASE"] = image.framework_version or ""
    elif not image.distribution:
        module = f"sagemaker_{image.framework}_container.training:main"
        environment["SAGEMAKER_TRAINING_MODULE"] = module
    return environment


@lru_cache(maxsize=256)
def image_recipe_for(image: Image, gpu: bool, cards: Cards | None = None) -> ImageRecipe:
    """Returns the recipe for one of AWS's images, or raises RuntimeUnavailable.

    `gpu` says whether the job gets a GPU, and `cards` what kind the machine has.
    """
    if image.framework is None:
        raise unavailable(image, "it is not one of AWS's framework training images")
    if image.llm_server:
        recipe, differences = engine_recipe(gpu, cards)
        return ImageRecipe(recipe, tuple(differences))
    if image.framework == LAMBDA:
        python = image.python_version
        recipe = Recipe(f"lambda-py{python}", python, packages=("boto3",), check="import boto3")
        return ImageRecipe(recipe, ("As in Lambda's Python runtimes, only boto3 is installed.",))
    if (image.python_version or "").startswith("2"):
        raise unavailable(image, "Python 2 is not supported")
    choice = choose_list(image)
    recipe = _listed_recipe(image, choice)
    gpu = gpu and not image.without_cuda
    recipe, differences = _with_framework(recipe, image, choice, gpu, cards)
    return ImageRecipe(recipe, (*_notices(image, choice), *differences))


def _has_own_versions(image: Image, choice: ListChoice) -> bool:
    """Returns whether the tag names newer packages than its list. A Distribution's names none."""
    return not choice.exact and not image.distribution


def _listed_recipe(image: Image, choice: ListChoice) -> Recipe:
    """Makes the recipe for all that an image's lists name, which leaves out its framework."""
    lists = _layers(image, choice)
    python = _choose_python(image, lists[0].python, choice.exact)
    version, transformers = choice.version, choice.listed.transformers
    texts = [each.packages for each in lists]
    if not image.without_cuda and not image.compiler:
        texts += [each.gpu for each in lists]
    packages = requirements("setuptools wheel", *texts)
    flash_attn = next((each for each in packages if each.startswith(_FLASH_ATTN)), "")
    packages = requirements(*packages, f"-{_FLASH_ATTN}")
    newer = _has_own_versions(image, choice)
    if newer:
        version, transformers = image.framework_version or "", image.transformers_version
        packages = tuple(each if "{" in each else loosened(each) for each in packages)
    label = (image.family, version, transformers and f"transformers{transformers}", f"py{python}")
    pinned = transformers and _pin(transformers)
    return Recipe(
        label="-".join(filter(None, label)),
        python=python,
        packages=tuple(each.format(transformers=pinned) for each in packages),
        as_of=None if newer else choice.listed.date,
        flash_attn=flash_attn.partition("==")[2] or None,
        check=_check(image),
    )


def _layers(image: Image, choice: ListChoice) -> list[PackageList]:
    """Returns an image's list, after that of the plain framework image if it is built on one."""
    if image.inference or not (image.huggingface or image.xla):
        return [choice.listed]
    plain = package_lists(image.framework or "")
    return [next(each for each in plain if choice.version in each.versions), choice.listed]


def _choose_python(image: Image, offered: tuple[str, ...], exact: bool) -> str:
    if image.python_version is None or image.python_version == "3":
        return offered[0]
    if exact and image.python_version not in offered:
        raise unavailable(image, f"that version comes with Python {' or '.join(offered)}")
    return image.python_version


def _pin(version: str) -> str:
    """Returns what a requirement pins for a tag's version, in which 2.3 means any 2.3.x."""
    return version if version.count(".") > 1 else f"{minor(version)}.*"


def _check(image: Image) -> str:
    """Returns the code that must run in a finished build of the image."""
    framework = image.framework or ""
    if image.tensorflow_serving:
        return "import boto3, pip, requests"
    checks = ["import boto3, pip" if image.inference else "import boto3, pandas, pip"]
    checks.append(_CHECKS[framework])
    if image.huggingface and image.inference:
        checks.append("from transformers import pipeline")
    elif image.huggingface:
        checks.append(_TRANSFORMERS_CHECKS[framework])
    return "\n".join(checks)


def newer_tag_notice(image: Image) -> str | None:
    """Says how an image is made up if its tag is newer than our lists, and else returns None."""
    choice = choose_list(image)
    if choice.exact:
        return None
    start = f"This trainshed has no package list for {image.repository}:{image.tag}. It uses"
    if not _has_own_versions(image, choice):
        return f"{start} that of {choice.name}, so AWS's image may differ."
    notice = (
        f"{start} the tag's own versions, and the newest releases of the packages of "
        f"{choice.name}, so AWS's image may differ."
    )
    if choice.in_gap:
        notice += " The SDK names this version only for inference, so AWS may have no such image."
    return notice


def _notices(image: Image, choice: ListChoice) -> list[str]:
    """Says, for the job's log, where the build comes from."""
    dated = f"its package list of {choice.listed.date}" if choice.exact else "a package list"
    notices = [
        f"The image is rebuilt from {dated}, without its system packages. "
        "AWS's own additions (smdebug, the training toolkit) are stand-ins."
    ]
    if newer := newer_tag_notice(image):
        notices.append(newer)
    if image.repository == "xgboost":
        notices.append(
            f"AWS's xgboost:{image.tag} is a closed build of XGBoost {image.framework_version}; "
            f"this is the nearest open image, sagemaker-xgboost:{choice.version}."
        )
    if image.graviton:
        notices.append("The image is for Graviton. It is rebuilt for this machine's processor.")
    if image.distribution:
        notices.append(
            "Of SageMaker Distribution, this has the machine learning libraries but not AutoGluon, "
            "LangChain or Studio's tools. TensorFlow is its CPU build."
        )
    if image.compiler and not image.xla:
        notices.append("AWS's Training Compiler is closed; this is stock TensorFlow.")
    return notices


def _with_framework(
    recipe: Recipe, image: Image, choice: ListChoice, gpu: bool, cards: Cards | None
) -> tuple[Recipe, list[str]]:
    """Adds the image's framework to a recipe, and returns any notices."""
    version = choice.listed.torch or choice.version
    if _has_own_versions(image, choice):
        version = _pin(image.framework_version or "")
    if image.xla:
        return _with_xla(recipe, version)
    if image.framework == "pytorch":
        return with_cuda_torch(recipe, version, cards) if gpu else with_cpu_torch(recipe, version)
    if image.tensorflow_serving:
        return _with_tensorflow_for_the_server(recipe, choice, version, gpu)
    if image.framework == "tensorflow":
        return _with_tensorflow(recipe, version, gpu)
    if not choice.exact:
        own = f"{_OWN_PACKAGES[image.framework or '']}=={version}"
        recipe = replace(recipe, packages=requirements(*recipe.packages, own))
    return recipe, []


def _with_xla(recipe: Recipe, version: str) -> tuple[Recipe, list[str]]:
    """Adds the public torch-xla to a recipe, and returns a notice that says so."""
    # torch-xla links against the index's own build of torch, so no CPU build will do.
    recipe = with_torch(recipe, _XLA_VERSION)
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
    release = Version(minor(version))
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


def _with_tensorflow_for_the_server(
    recipe: Recipe, choice: ListChoice, version: str, gpu: bool
) -> tuple[Recipe, list[str]]:
    """Adds a TensorFlow that only our model server can import, in place of TensorFlow Serving."""
    pins = requirements("setuptools", choice.listed.server if choice.exact else "")
    version = _TENSORFLOW_FOR_SERVING_RELEASE.get(version, version)
    server, notices = _with_tensorflow(replace(recipe, packages=pins), version, gpu)
    notices.append(
        "TensorFlow runs the model in place of TensorFlow Serving. As on AWS, the inference "
        "script can't import it unless requirements.txt names it."
    )
    return replace(recipe, label=server.label, server_packages=server.packages), notices
