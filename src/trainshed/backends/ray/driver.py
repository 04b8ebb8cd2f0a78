"""The only process that imports Ray, kept apart because Ray ends a driver that loses the head.

`python -m trainshed.backends.ray.driver ADDRESS` answers requests, a line of JSON each.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.util import get_placement_group, placement_group, placement_group_table
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

PROBE_SECONDS = 10
PROBE_AGAIN_SECONDS = 30
TASK_SECONDS = 20

# Each node's probe task and when it was started, by the node's id.
_probes: dict[str, tuple[Any, float]] = {}


# Ray sends these two functions to the nodes whole, so they can use nothing else from this file.
def _run_python(alternatives: list[list[str]], given: str) -> tuple[bool, str]:
    """Runs Ray's Python with each list of arguments in turn, until one succeeds.

    Returns whether one did, with its output or else the first one's error.
    """
    errors = []
    for arguments in alternatives:
        command = [sys.executable, *arguments]
        done = subprocess.run(command, input=given, capture_output=True, text=True, cwd="/")
        if done.returncode == 0:
            return True, done.stdout
        errors.append(done.stderr)
    return False, errors[0]


def _gpus_of_bundle() -> list[str]:
    return [str(each) for each in ray.get_gpu_ids()]


_RUN_PYTHON = ray.remote(num_cpus=0, max_retries=0)(_run_python)
_GPUS_OF_BUNDLE = ray.remote(num_cpus=0, max_retries=0)(_gpus_of_bundle)


def connect(address: str) -> None:
    ray.init(address, namespace="trainshed", log_to_driver=False, logging_level=logging.ERROR)


def list_nodes(probes: list[list[str]], probe_again: list[str]) -> dict[str, Any]:
    """Lists the nodes with the results of their probes, and what the autoscaler may add."""
    for node_id, (_, started) in list(_probes.items()):
        if node_id in probe_again and time.monotonic() - started > PROBE_AGAIN_SECONDS:
            del _probes[node_id]
    nodes = ray.nodes()
    tasks = {
        node["NodeID"]: _start_on(node["NodeID"], probes, "")
        for node in nodes
        if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] not in _probes
    }
    _probes.update({node_id: (task, time.monotonic()) for node_id, task in tasks.items()})
    if tasks:
        ray.wait(list(tasks.values()), num_returns=len(tasks), timeout=PROBE_SECONDS)
    return {"nodes": [_described(node) for node in nodes], "node_types": _autoscaler_node_types()}


def reserve(
    name: str, bundles: list[dict[str, int]], strategy: str, avoid: list[str]
) -> list[dict[str, Any]] | None:
    """Returns each bundle's node and GPUs, or None while the placement group is pending."""
    try:
        group = get_placement_group(name)
    except ValueError:
        selectors = (
            [{"ray.io/node-id": f"!in({','.join(avoid)})"}] * len(bundles) if avoid else None
        )
        group = placement_group(
            bundles, strategy, name, "detached", bundle_label_selector=selectors
        )
    if not group.wait(1):
        return None
    asked = {
        index: _GPUS_OF_BUNDLE.options(
            num_gpus=bundle["GPU"],
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, index),
        ).remote()
        for index, bundle in enumerate(bundles)
        if bundle.get("GPU")
    }
    gpus = dict(zip(asked, ray.get(list(asked.values()), timeout=TASK_SECONDS), strict=True))
    nodes = placement_group_table(group)["bundles_to_node_id"]
    return [{"node_id": nodes[index], "gpus": gpus.get(index, [])} for index in range(len(bundles))]


def list_reservations() -> list[str]:
    return [each["name"] for each in placement_group_table().values() if each["state"] != "REMOVED"]


def release(name: str) -> None:
    with suppress(ValueError):  # there is no such group
        ray.util.remove_placement_group(get_placement_group(name))


def launch(arguments: list[str], inputs: dict[str, str]) -> None:
    """Runs Python on each node with its input. The server sees a failure as the node's silence."""
    tasks = [_start_on(node_id, [arguments], given) for node_id, given in inputs.items()]
    ray.wait(tasks, num_returns=len(tasks), timeout=TASK_SECONDS)


def _start_on(node_id: str, alternatives: list[list[str]], given: str) -> Any:
    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return _RUN_PYTHON.options(scheduling_strategy=there).remote(alternatives, given)


def _described(node: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": node["NodeID"],
        "address": node["NodeManagerAddress"],
        "name": node["NodeManagerHostname"],
        "alive": node["Alive"],
        "resources": node["Resources"],
        "probe": _probe_result(node["NodeID"]) if node["Alive"] else None,
    }


def _probe_result(node_id: str) -> Any:
    """Returns what `_run_python` did on the node, or None if it hasn't finished."""
    task, _ = _probes.get(node_id, (None, 0))
    if not (task and ray.wait([task], timeout=0)[0]):
        return None
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        return False, str(error)


def _autoscaler_node_types() -> list[tuple[dict[str, float], int]]:
    """Returns the resources of each kind of node that the autoscaler may start, and how many.

    Ray has no public call for this. The private one is absent over ray:// and may change, and
    then `autoscales` in config.toml has to say that the cluster can grow.
    """
    try:
        from ray._private.state import state

        groups = state.get_cluster_config().node_group_configs
        return [(dict(group.resources), group.max_count) for group in groups if group.max_count]
    except Exception:
        return []


def main(address: str) -> None:
    """Answers each request in a thread of its own, until the server closes standard input."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that what Ray prints isn't taken for a reply
    lock = threading.Lock()
    calls: dict[str, Callable[..., object]] = {
        "connect": partial(connect, address),
        "list_nodes": list_nodes,
        "reserve": reserve,
        "list_reservations": list_reservations,
        "release": release,
        "launch": launch,
    }

    def serve(number: int, call: str, arguments: dict[str, Any]) -> None:
        try:
            reply = [number, calls[call](**arguments), None]
        except Exception as error:
            reply = [number, None, f"{type(error).__name__}: {error}"]
        with lock:
            print(json.dumps(reply), file=replies, flush=True)

    for line in sys.stdin:
        threading.Thread(target=serve, args=json.loads(line), daemon=True).start()
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
