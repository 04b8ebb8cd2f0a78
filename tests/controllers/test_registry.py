"""A new controller needs only its own class: registering it brings it the changes it cares for."""

import pytest
from msgspec import Struct, json, structs
from support.jobs import ROLE
from support.server import wait_for

from trainshed.controllers.base import Controller
from trainshed.controllers.registry import ControllerRegistry
from trainshed.core.job import Status
from trainshed.core.resource_ref import ResourceRef
from trainshed.job_kinds.training.describe import description
from trainshed.job_kinds.training.spec import to_spec
from trainshed.jobs.ownership import Viewer
from trainshed.jobs.state_machine import new_state
from trainshed.resources.request import ResourceRequest
from trainshed.store.database import Database
from trainshed.store.layout import Home
from trainshed.store.server_files import new_keys
from trainshed.store.store import Store

PIPELINE = ResourceRef("pipeline", "nightly")
TRAINING_REQUEST = {
    "TrainingJobName": "step",
    "RoleArn": ROLE,
    "AlgorithmSpecification": {"TrainingImage": "image", "TrainingInputMode": "File"},
    "OutputDataConfig": {"S3OutputPath": "s3://bucket/out"},
    "ResourceConfig": {"InstanceType": "ml.m5.large", "InstanceCount": 1, "VolumeSizeInGB": 1},
}


class Progress(Struct):
    steps: dict[str, str] = {}  # each child's status, by its kind


class Pipelines(Controller[Progress]):
    """Copies the statuses of a tuning job and a training job into the pipeline's state."""

    kind = PIPELINE.kind
    state_type = Progress

    def create(self):
        self._add(new_resource(*PIPELINE), "Executing", Progress())

    def reconcile(self, name):
        steps = {each.kind: each.status for each in self._store.resources.all("tuning")}
        if self._store.jobs.exists("step"):
            steps["job"] = self._store.jobs.get("step").state.status
        if "Unheard of" in steps.values():
            raise LookupError("no such status")
        with self._edit(name) as (_, progress):
            progress.steps = steps

    def fail(self, name, reason):
        with self._edit(name) as (pipeline, _):
            pipeline.status, pipeline.failure_reason = "Failed", reason


@pytest.fixture
def store(tmp_path):
    return Store(Home(tmp_path))


def new_resource(kind, name, parent=None):
    return ResourceRequest({}, "us-east-1", Viewer(None), parent).new_resource(kind, name)


def add_tuning_step(store, status):
    step = new_resource("tuning", "search", PIPELINE)
    store.resources.add(structs.replace(step, status=status))


def add_job_step(store):
    spec = structs.replace(to_spec(TRAINING_REQUEST, "us-east-1"), parent=PIPELINE)
    return store.jobs.add(spec, TRAINING_REQUEST, new_keys(), new_state(spec), {})


def start_controller(store):
    registry = ControllerRegistry(store.changes)
    pipelines = registry.register(Pipelines(jobs=None, store=store))
    registry.start()
    return pipelines


def await_steps(store, steps):
    wait_for(lambda: store.resources.get(*PIPELINE).state_as(Progress).steps == steps)


def test_a_parent_hears_of_a_child_resource_being_added_edited_and_deleted(store):
    start_controller(store).create()
    add_tuning_step(store, "InProgress")
    await_steps(store, {"tuning": "InProgress"})
    with store.resources.edit("tuning", "search") as step:
        step.status = "Completed"
    await_steps(store, {"tuning": "Completed"})
    store.resources.delete("tuning", "search")
    await_steps(store, {})


def test_a_parent_hears_of_a_child_job_being_added_edited_and_deleted(store):
    start_controller(store).create()
    job = add_job_step(store)
    await_steps(store, {"job": "InProgress"})
    with store.jobs.edit(job.id) as state:
        state.status = Status.FAILED
    await_steps(store, {"job": "Failed"})
    store.jobs.delete(job.id)
    await_steps(store, {})


def test_a_job_with_another_kind_of_parent_is_not_described_as_a_trial(store):
    assert description(add_job_step(store))["TuningJobArn"] is None


def test_what_changed_before_a_controller_started_is_taken_up(store):
    Pipelines(jobs=None, store=store).create()
    add_tuning_step(store, "Completed")
    start_controller(store)
    await_steps(store, {"tuning": "Completed"})


def test_an_error_in_a_controller_fails_the_resource(store):
    start_controller(store).create()
    add_tuning_step(store, "Unheard of")
    reason = wait_for(lambda: store.resources.get(*PIPELINE).failure_reason)
    assert reason.startswith("InternalServerError") and "LookupError: no such status" in reason


def test_an_edit_that_changes_nothing_wakes_nobody_and_leaves_an_older_record_alone(store):
    add_tuning_step(store, "Completed")
    database = Database(store.home.database)
    older = json.decode(database.query_one("SELECT record FROM resources")[0])
    del older["parent"]
    with database.transaction() as transaction:
        transaction.execute("UPDATE resources SET record = ?", [json.encode(older)])
    changes = []
    store.changes.subscribe(changes.append)
    with store.resources.edit("tuning", "search"):
        pass
    assert changes == []
    assert store.resources.get("tuning", "search").modified == older["modified"]
