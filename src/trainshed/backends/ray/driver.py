"""The only process that imports Ray, which ends any driver that loses the head.

`python -m trainshed.backends.ray.driver ADDRESS` answers requests, a line of JSON each.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import ray
from ray.util import get_placement_group, placement_group, placement_group_table
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

SURVEY_SECONDS, LAUNCH_SECONDS, RESURVEY_SECONDS = 10, 20, 30

_surveys: dict[str, tuple[Any, float]] = {}


# Ray sends these two to the nodes whole, so they can use nothing else from this file.
def _run_on_node(servers_python: str, command: str, given: str) -> tuple[int, str]:
    from importlib.util import find_spec

    has_own = find_spec("trainshed") or not os.path.exists(servers_python)
    words = [
        sys.executable if has_own else servers_python,
        "-P",
        "-m",
        "trainshed.backends.cluster.agent",
    ]
    done = subprocess.run([*words, command], input=given, capture_output=True, text=True, cwd="/")
    return done.returncode, done.stderr if done.returncode else done.stdout


def _gpus_of_bundle() -> list[str]:
    return [str(each) for each in ray.get_gpu_ids()]


_RUN_ON_NODE, _GPUS_OF_BUNDLE = map(
    ray.remote(num_cpus=0, max_retries=0), (_run_on_node, _gpus_of_bundle)
)


def layout() -> dict[str, Any]:
    nodes = ray.nodes()
    new = [
        n["NodeID"]
        for n in nodes
        if n["Alive"] and n["Resources"].get("CPU") and n["NodeID"] not in _surveys
    ]
    _surveys.update({id_: (_start(id_, "survey", ""), time.monotonic()) for id_ in new})
    if new:
        ray.wait([_surveys[id_][0] for id_ in new], num_returns=len(new), timeout=SURVEY_SECONDS)
    return {"nodes": [_described(node) for node in nodes], "growth": _autoscaler_node_types()}


def reserve(
    name: str, bundles: list[dict[str, int]], strategy: str, avoid: list[str]
) -> list[dict[str, Any]] | None:
    """Each bundle's node and GPUs, or None if there is no room yet."""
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
    gpus = dict(zip(asked, ray.get(list(asked.values()), timeout=LAUNCH_SECONDS), strict=True))
    nodes = placement_group_table(group)["bundles_to_node_id"]
    return [{"node": nodes[index], "gpus": gpus.get(index, [])} for index in range(len(bundles))]


def reservations() -> list[str]:
    return [each["name"] for each in placement_group_table().values() if each["state"] != "REMOVED"]


def release(name: str) -> None:
    with suppress(ValueError):
        ray.util.remove_placement_group(get_placement_group(name))


def launch(tickets: dict[str, str]) -> None:
    """A node that fails at it is found out by its silence."""
    started = [_start(node, "agent", bootstrap) for node, bootstrap in tickets.items()]
    ray.wait(started, num_returns=len(started), timeout=LAUNCH_SECONDS)


def _start(node: str, command: str, given: str) -> Any:
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return _RUN_ON_NODE.options(scheduling_strategy=there).remote(sys.executable, command, given)


def _described(node: dict[str, Any]) -> dict[str, Any]:
    described = {
        "id": node["NodeID"],
        "address": node["NodeManagerAddress"],
        "name": node["NodeManagerHostname"],
        "alive": node["Alive"],
        "room": _resources(node["Resources"]),
    }
    task, asked_at = _surveys.get(node["NodeID"], (None, 0))
    if not (node["Alive"] and task and ray.wait([task], timeout=0)[0]):
        return described
    try:
        status, said = ray.get(task)
    except ray.exceptions.RayError as error:
        status, said = 1, str(error)
    if not status:
        return described | {"survey": json.loads(said)}
    if time.monotonic() - asked_at > RESURVEY_SECONDS:
        _surveys.pop(node["NodeID"], None)
    cause = said.strip().rpartition("\n")[2][:200]
    return described | {"problem": f"trainshed doesn't run there ({cause}). Install it beside Ray."}


def _autoscaler_node_types() -> list[tuple[dict[str, int], int]]:
    # Not public, and absent over ray://. `autoscales` in config.toml does without it.
    with suppress(Exception):
        from ray._private.state import state

        groups = state.get_cluster_config().node_group_configs
        return [
            (_resources(group.resources), group.max_count) for group in groups if group.max_count
        ]
    return []


def _resources(resources: Any) -> dict[str, int]:
    names = {"gpus": "GPU", "cpus": "CPU", "memory_bytes": "memory"}
    return {ours: int(resources.get(theirs, 0)) for ours, theirs in names.items()}


def main(address: str) -> None:
    replies, lock = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)  # Ray prints
    calls: dict[str, Any] = {
        each.__name__: each for each in (layout, reserve, reservations, release, launch)
    }

    def connect() -> None:
        ray.init(address, namespace="trainshed", log_to_driver=False, logging_level=logging.ERROR)

    def serve(number: int, call: str, arguments: dict[str, Any]) -> None:
        try:
            reply = [number, (connect if call == "connect" else calls[call])(**arguments), None]
        except Exception as error:
            reply = [number, None, f"{type(error).__name__}: {error}"]
        with lock:
            print(json.dumps(reply), file=replies, flush=True)

    for line in sys.stdin:
        threading.Thread(target=serve, args=json.loads(line), daemon=True).start()
    os._exit(0)  # the server has gone


if __name__ == "__main__":
    main(sys.argv[1])
