"""Planning is a pure function of facts that were gathered beforehand."""

import os
import sys
from contextlib import contextmanager

import pytest
from support.records import job_record

from trainshed.config import Config
from trainshed.core.plan import HostInputs, SandboxCapabilities, Staged
from trainshed.core.runtime import Runtime
from trainshed.core.spec import EndpointDetails, Serving
from trainshed.executor.base import Machine
from trainshed.jobs.prepare.allocation import allocations
from trainshed.jobs.prepare.facts import PlanFacts, read_surroundings
from trainshed.jobs.prepare.launchers import LauncherNeeds
from trainshed.jobs.prepare.notices import notices_for
from trainshed.jobs.prepare.plan import make_plan
from trainshed.store.layout import Home
from trainshed.store.server_files import Address

SYSTEM_MODULES = {"posix", "io", "_io", "socket", "_socket", "time"}
JOBS = {
    "training": {"entry_point": "train.py"},
    "isolated": {"network_isolation": True},
    "serving": {"details": EndpointDetails(serving=Serving(packed=True, startup_seconds=60))},
}


@contextmanager
def system_calls():
    """Lists what this thread asks of the operating system, the clock or os.environ."""
    calls = []

    def note(frame, event, function):
        if event == "c_call" and function is not os.fspath:
            module = function.__module__ or type(function.__self__).__module__
            if module in SYSTEM_MODULES:
                calls.append(function.__name__)
        elif event == "call" and frame.f_locals.get("self") is os.environ:
            calls.append("environ")

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(before)


def gather_facts(folder, sandboxed, **settings):
    job, config, home = job_record(**settings), Config(), Home(folder)
    machine = Machine(cpus=2, memory_bytes=2**33, gpus=[])
    hosts = allocations(job.spec, config, machine)
    return PlanFacts(
        job=job,
        config=config,
        home=home,
        address=Address("127.0.0.1", 9000, pid=1),
        machine=machine,
        allocations=hosts,
        gpus=[],
        staged=Staged({host: HostInputs() for host in hosts}, code_archive=None),
        pool=folder / "pool",
        runtime=Runtime("id", "/env", "/env/bin/python", "3.12.0", True, [], [], {}, []),
        launcher=LauncherNeeds(),
        sandbox_capabilities=SandboxCapabilities("bwrap" if sandboxed else None),
        sandbox_limitation=None,
        node_interface=None,
        surroundings=read_surroundings(job.spec, config, home, hosts, own_network=sandboxed),
    )


@pytest.mark.parametrize("sandboxed", [True, False])
@pytest.mark.parametrize("kind", JOBS)
def test_planning_touches_no_file_port_clock_or_variable(tmp_path, kind, sandboxed):
    facts = gather_facts(tmp_path, sandboxed, **JOBS[kind])
    with system_calls() as calls:
        planned, notices = make_plan(facts), notices_for(facts)
    assert calls == []
    assert planned == make_plan(facts)
    assert [host.name for host in planned.plan.hosts] == ["algo-1", "algo-2"]
    assert tmp_path / "pool/algo-2" in planned.folders
    assert any("CUDA devices become the CPU" in notice for notice in notices)


def test_gathering_the_facts_is_what_reads_variables_and_finds_ports(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "mirror.example")
    with system_calls() as calls:
        facts = gather_facts(tmp_path, sandboxed=False, **JOBS["serving"])
    assert {"environ", "bind"} <= set(calls)
    monkeypatch.delenv("no_proxy")
    assert "mirror.example" in make_plan(facts).plan.hosts[0].environment["no_proxy"]
