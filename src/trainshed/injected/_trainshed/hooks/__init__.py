"""Adjusts libraries as they are imported. Every Python process pays for it, so it loads little."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

# Hook -> the modules that it adjusts. `adjust(module)` in the hook's file does the work.
TARGETS = {
    "endpoint": ["botocore.session", "aiobotocore.session"],
    "arrow": ["pyarrow.fs"],
    "tensorflow_s3": ["tensorflow"],
    "telemetry": [
        "sagemaker.telemetry.telemetry_logging",
        "sagemaker.core.telemetry.telemetry_logging",
        "sagemaker.serve.utils.telemetry_logger",
    ],
    "pipeline_pace": ["sagemaker.workflow.pipeline", "sagemaker.mlops.workflow.pipeline"],
    "pace": [
        "sagemaker.session",
        "sagemaker.remote_function.job",
        "sagemaker.core.resources",
        "sagemaker.core.processing",
        "sagemaker.core.transformer",
        "sagemaker.core.remote_function.job",
        "sagemaker.core.helper.session_helper",
    ],
    "defaults": [
        "sagemaker.config.config",
        "sagemaker.core.config.config",
        "sagemaker.core.config.config_manager",
    ],
    "local": [
        "sagemaker.local.local_session",
        "sagemaker.modules.local_core.local_container",
        "sagemaker.core.local.local_session",
        "sagemaker.core.processing",
        "sagemaker.core.modules.local_core.local_container",
        "sagemaker.train.local.local_container",
    ],
    "local_pipelines": [
        "sagemaker.local.entities",
        "sagemaker.core.local.local_session",
        "sagemaker.mlops.local.pipeline_entities",
    ],
    "remote": ["sagemaker.remote_function.job", "sagemaker.core.remote_function.job"],
    "tracker": ["smexperiments.metrics"],
    "torch_hub": ["torch.hub"],
    "hub_files": ["huggingface_hub.file_download", "torch.hub"],
    "hub_uploads": ["huggingface_hub.hf_api"],
    "cpu": ["torch"],
    "cpu_compile": ["torch._dynamo", "torch._inductor.pattern_matcher"],
    "cpu_accelerate": ["accelerate.state"],
    "cpu_device_map": ["transformers.modeling_utils"],
    "cpu_flash_attention": ["transformers.modeling_utils"],
    "gpu": [
        "torch",
        "safetensors",
        "safetensors.torch",
        "huggingface_hub.file_download",
        "huggingface_hub._snapshot_download",
        "huggingface_hub.hf_api",
    ],
    "cpu_gpus": ["torch"],
    "card": [
        "torch",
        "transformers.training_args",
        "transformers.modeling_utils",
        "accelerate.accelerator",
        "flash_attn",
        "flash_attn.flash_attn_interface",
    ],
    "collectives": ["torch"],
    "precision": ["transformers.training_args"],
    "xla": ["torch_xla", "torch_xla.core.xla_model"],
    "sshd": ["mpi_utils", "distributed_drivers.mpi_utils"],
}
# Hooks that come with another.
COMPANIONS = {
    "endpoint": ["arrow", "telemetry"],
    "pace": ["defaults", "pipeline_pace"],
    "local": ["local_pipelines", "remote"],
    "job": ["hub_files", "tracker", "torch_hub"],
    "cpu": [
        "collectives",
        "cpu_accelerate",
        "cpu_compile",
        "cpu_device_map",
        "cpu_flash_attention",
    ],
}
SHIMS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "shims", "modules")


class AfterImport:
    """Lets the other finders find a module, and calls back once the module has run."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[ModuleType], None]]] = {}
        self.asking: set[str] = set()

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self.callbacks or name in self.asking:
            return None
        from importlib.util import find_spec

        self.asking.add(name)
        try:
            spec = find_spec(name)
        finally:
            self.asking.discard(name)
        if spec and spec.loader:
            spec.loader = _CallingLoader(spec.loader, self.callbacks[name])  # type: ignore[assignment]
        return spec


class _CallingLoader:
    """Runs a module with its own loader, and then calls the callbacks with it."""

    def __init__(self, loader: "Any", callbacks: "list[Callable[[ModuleType], None]]") -> None:
        self._loader = loader
        self._callbacks = callbacks

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in self._callbacks:
            callback(module)


def install(hooks: "list[str]") -> None:
    """Arranges, once, for the hooks to run. Modules that are already imported are adjusted now."""
    if any(isinstance(each, AfterImport) for each in sys.meta_path):
        return
    finder = AfterImport()
    companions = [more for each in hooks for more in COMPANIONS.get(each, [])]
    for hook in dict.fromkeys([*hooks, *companions]):
        for target in TARGETS.get(hook, []):
            finder.callbacks.setdefault(target, []).append(_adjuster(hook))
            if target in sys.modules:
                _adjuster(hook)(sys.modules[target])
    sys.meta_path.insert(0, finder)


def start() -> None:
    """Installs the hooks that TRAINSHED_HOOKS names, and puts our stand-ins on `sys.path`."""
    hooks = os.environ.get("TRAINSHED_HOOKS", "").split(",")
    # A real image brings AWS's own libraries, or has done without them.
    in_real_image = "TRAINSHED_REAL_IMAGE" in os.environ
    stands_in = "collectives" in hooks or ("job" in hooks and not in_real_image)
    install([*hooks, "tensorflow_s3"] if stands_in else hooks)
    # Last, so that whatever the job installs wins.
    spare = [SHIMS if stands_in else None, os.environ.get("TRAINSHED_SPARE_PACKAGES")]
    sys.path += filter(None, spare)
    _run_shadowed_sitecustomize()


def _adjuster(hook: str) -> "Callable[[ModuleType], None]":
    """Returns a callback that imports the hook only when its target is imported."""

    def adjust(module: "ModuleType") -> None:
        __import__(f"{__name__}.{hook}", fromlist=["adjust"]).adjust(module)

    return adjust


def _run_shadowed_sitecustomize() -> None:
    """Runs the environment's own sitecustomize, which ours hides."""
    from importlib.machinery import PathFinder

    later = [folder for folder in sys.path if not os.path.isdir(os.path.join(folder, "_trainshed"))]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))
