import importlib.util
import json
import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from trainshed.runtimes.catalogue import image_recipe_for
from trainshed.runtimes.image_uri import parse_image
from trainshed.runtimes.package_lists import requirements
from trainshed.runtimes.provider import RuntimeUnavailable

REGISTRY = "763104351884.dkr.ecr.us-east-1.amazonaws.com/"
TABLES = Path(importlib.util.find_spec("sagemaker").origin).with_name("image_uri_config")
PLAIN = ("sklearn", "xgboost", "pytorch", "tensorflow", "pytorch-training-compiler")


def recipe_for(name, gpu=False):
    return image_recipe_for(parse_image(REGISTRY + name), gpu).recipe


def table(name, scope="training"):
    config = json.loads((TABLES / f"{name}.json").read_text())
    return config.get(scope, config)


def spellings(version, config):
    aliases = config.get("version_aliases", {})
    return [version, *(alias for alias, full in aliases.items() if full == version)]


def plain_sdk_images(names=PLAIN, scope="training"):
    """(repository:tag, whether the tag is in full, version) for all that the SDK can ask for."""
    for name in names:
        config = table(name, scope)
        for version, entry in config["versions"].items():
            by_python = dict.fromkeys(entry.get("py_versions", [None]), entry)
            for python, details in (by_python if "repository" in entry else entry).items():
                for spelling in spellings(version, config):
                    tag = f"{spelling}-cpu-{python}" if python else spelling
                    yield f"{details['repository']}:{tag}", spelling == version, version


def huggingface_sdk_images(
    names=("huggingface", "huggingface-training-compiler"), scope="training"
):
    for name in names:
        config = table(name, scope)
        for version, bases in config["versions"].items():
            for base, entry in bases.items():
                for python in entry.get("py_versions", []):
                    system = entry.get("container_version", {}).get("gpu", "cu110-ubuntu18.04")
                    for base_spelling in spellings(base, bases):
                        for spelling in spellings(version, config):
                            number = base_spelling.lstrip("abcdefghijklmnopqrstuvwxyz")
                            tag = f"{number}-transformers{spelling}-gpu-{python}-{system}"
                            yield f"{entry['repository']}:{tag}", version, python


def has_no_build(name):
    """Python 2, `xgboost` outside AWS's accounts, and a PyTorch that the index no longer has."""
    return name.endswith("py2") or name.startswith(("xgboost:", "sagemaker-pytorch:0.4"))


@pytest.mark.parametrize("gpu", [False, True])
def test_every_framework_image_of_the_sdk_has_a_recipe(gpu):
    images = list(plain_sdk_images())
    assert len(images) > 200
    for name, in_full, version in images:
        if has_no_build(name):
            with pytest.raises(RuntimeUnavailable):
                recipe_for(name, gpu)
            continue
        recipe = recipe_for(name, gpu)
        assert all(Requirement(each).name for each in recipe.packages)
        assert f"-{version if in_full else version.rpartition('.')[0]}" in recipe.label, name


def test_the_first_xgboost_is_known_in_awss_accounts_and_no_other():
    for region, account in table("xgboost")["versions"]["1"]["registries"].items():
        image = parse_image(f"{account}.dkr.ecr.{region}.amazonaws.com/xgboost:1")
        assert image_recipe_for(image, False).recipe == recipe_for("sagemaker-xgboost:0.90-2")
    assert parse_image("xgboost:latest").framework is None


def test_every_huggingface_image_of_the_sdk_gets_its_transformers_and_python():
    images = list(huggingface_sdk_images())
    assert len(images) > 100
    for name, version, python in images:
        recipe = recipe_for(name)
        pins = {each.name: str(each.specifier) for each in map(Requirement, recipe.packages)}
        assert pins["transformers"] == f"=={version}", name
        assert "datasets" in pins
        assert f"py{recipe.python.replace('.', '')}" == python, name


def test_the_sdks_inference_images_resolve_to_the_training_recipes():
    def sdk_images(scope):
        found = [
            *plain_sdk_images(PLAIN[:4], scope),
            *huggingface_sdk_images(["huggingface"], scope),
        ]
        return [name for name, *_ in found if not has_no_build(name)]

    # No training image has transformers on this TensorFlow.
    served = [name for name in sdk_images("inference") if not re.search(r":2\.11.*-transf", name)]
    assert len(served) > 200
    for name in served:
        image = parse_image(name)
        assert image.huggingface == name.startswith("huggingface-")
        assert f"{image.framework}-" in recipe_for(name).label
    for name in set(sdk_images("training")):
        twin = name.replace("-training:", "-inference:")
        assert recipe_for(twin) == recipe_for(name), name


@pytest.mark.parametrize(
    ("inference", "training", "noticed"),
    [
        ("tensorflow-inference:2.16-cpu", "tensorflow-training:2.16-cpu-py310", False),
        ("tensorflow-inference:2.16.1-cpu", "tensorflow-training:2.16.2-cpu-py310", True),
        ("tensorflow-inference:2.7.0-gpu", "tensorflow-training:2.7.1-gpu-py38", True),
        (
            "sagemaker-tensorflow-serving:1.12-cpu",
            "sagemaker-tensorflow-scriptmode:1.12-py3",
            False,
        ),
        (
            "huggingface-pytorch-inference:2.1-transformers4.37-cpu-py310-ubuntu22.04",
            "huggingface-pytorch-training:2.1.0-transformers4.36.0-gpu-py310",
            True,
        ),
        (
            "huggingface-pytorch-inference:2.6.0-transformers4.49.0-cpu-py312-ubuntu22.04",
            "huggingface-pytorch-training:2.5.1-transformers4.49.0-gpu-py311",
            True,
        ),
    ],
)
def test_an_inference_tag_of_its_own_gets_the_nearest_training_image(inference, training, noticed):
    recipe, notices = image_recipe_for(parse_image(inference), gpu=False)
    assert recipe == recipe_for(training)
    assert any("No training image has" in notice for notice in notices) == noticed


@pytest.mark.parametrize(
    "spelling",
    [
        "pytorch-training:1.7.1-gpu-py3",
        "pytorch-training:1.7-cpu-py36",
        "pytorch-training:1.7.1-gpu-py36-cu110-ubuntu18.04-sagemaker-v1.3",
        "pytorch-training:1.7.1",
        "pytorch-training:1.7.1-cpu-py3@sha256:" + "0" * 64,
        "team/copies/pytorch-training:1.7.1-cpu-py3",
    ],
)
def test_spellings_of_one_image_share_a_build(spelling):
    assert recipe_for(spelling).name == recipe_for("pytorch-training:1.7.1-cpu-py36").name


def test_a_short_version_is_not_taken_for_the_start_of_a_longer_one():
    assert "torch==1.1.0" in recipe_for("sagemaker-pytorch:1.1-cpu-py3").packages


def test_a_huggingface_image_counts_as_its_base_framework():
    image = parse_image(
        "localhost:5000/huggingface-pytorch-trcomp-training:1.9-transformers4.11-gpu-py38-cu111"
    )
    assert (image.framework, image.framework_version) == ("pytorch", "1.9")
    assert (image.transformers_version, image.python_version) == ("4.11", "3.8")
    assert image.compiler


def test_cuda_builds_are_only_for_jobs_with_a_gpu():
    torch, tensorflow = "pytorch-training:2.3-gpu-py311", "tensorflow-training:2.16-gpu-py310"
    assert "pytorch ==2.3.0 cpu*" in recipe_for(torch).conda
    assert recipe_for(torch, gpu=True).conda == ()
    assert "tensorflow-cpu==2.16.2" in recipe_for(tensorflow).packages
    assert "tensorflow[and-cuda]==2.16.2" in recipe_for(tensorflow, gpu=True).packages


def test_a_compiler_image_says_what_stands_in_for_it():
    recipe, notices = image_recipe_for(
        parse_image("pytorch-trcomp-training:1.13.1-gpu-py39"), False
    )
    assert {"torch==2.3.0", "torch-xla==2.3.0"} <= set(recipe.packages)
    assert "public torch-xla 2.3.0" in notices[-1]


def test_later_words_in_a_list_replace_and_remove_earlier_ones():
    assert requirements("PyYAML shap numpy<2", "pyyaml==6.0.1 -shap") == (
        "numpy<2",
        "pyyaml==6.0.1",
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("my-image:latest", "not one of AWS's framework training images"),
        ("pytorch-training-neuronx:2.1.2-neuronx-py310-sdk2.20.0", "not one of AWS's"),
        ("pytorch-training:1.4.0-cpu-py2", "Python 2"),
        ("pytorch-training:2.3-cpu-py38", "comes with Python 3.11"),
        ("pytorch-training:9.9-cpu-py311", "Known versions: 2.8.0"),
        ("pytorch-training@sha256:" + "0" * 64, "no package list"),
        ("huggingface-pytorch-training:1.7-transformers4.49-gpu-py36", "no package list"),
        ('odd[1]"name*:tag', "not one of AWS's"),
        ("long" * 250, "not one of AWS's"),
    ],
)
def test_an_unavailable_image_comes_with_config_lines_that_map_it(provide, name, cause):
    with pytest.raises(RuntimeUnavailable, match=cause) as refusal:
        provide(REGISTRY + name)
    message = str(refusal.value)
    assert len(message) <= 900
    [(glob, settings)] = tomllib.loads("\n".join(message.splitlines()[1:3]))["runtimes"].items()
    assert fnmatchcase(REGISTRY + name, glob)
    assert "python" in settings


@given(st.sampled_from(["", "pytorch-training:", "sagemaker-xgboost:1."]), st.text())
def test_any_text_parses(start, rest):
    assert parse_image(start + rest).uri == start + rest
