"""Whichever way a search goes, it finds what a plain filter would."""

import random
from dataclasses import replace

import pytest
from msgspec import structs

from trainshed.core.job import Status
from trainshed.core.spec import JobKind, ProcessingDetails
from trainshed.job_kinds.training.spec import to_spec
from trainshed.jobs.state_machine import new_state
from trainshed.store import job_search
from trainshed.store.database import Database
from trainshed.store.job_search import JobQuery
from trainshed.store.jobs import JobStore
from trainshed.store.server_files import new_keys

REQUEST = {
    "TrainingJobName": "job",
    "RoleArn": "arn:aws:iam::123456789012:role/Trainer",
    "AlgorithmSpecification": {"TrainingImage": "image", "TrainingInputMode": "File"},
    "OutputDataConfig": {"S3OutputPath": "s3://bucket/out"},
    "ResourceConfig": {"InstanceType": "ml.m5.large", "InstanceCount": 1, "VolumeSizeInGB": 1},
    "StoppingCondition": {"MaxRuntimeInSeconds": 60},
}
CHOICES = {
    "status": [Status.FAILED, Status.COMPLETED],
    "kind": [JobKind.TRAINING, JobKind.PROCESSING],
    "name_contains": ["Bert", "bert", "-7", "process", "", "7\nb"],
    "name_resembles": ["BERT", "-1", "é"],
    "created_after": [10, 95],
    "created_before": [5, 90],
    "modified_after": [10, 95],
    "modified_before": [5, 90],
}


def matches(query, job):
    name, _, kind = job.spec.name.partition(".")
    state = job.state
    return (
        query.status in (None, state.status)
        and query.kind in (None, kind or JobKind.TRAINING)
        and (query.name_contains or "") in name
        and (query.name_resembles or "").lower() in job.spec.name.lower()
        and (query.created_after or -1) < state.created < (query.created_before or 101)
        and (query.modified_after or -1) < state.modified < (query.modified_before or 101)
    )


@pytest.mark.parametrize("few", [3, 20, 1000])
def test_searches_agree_with_a_filter_while_jobs_come_and_go(tmp_path, monkeypatch, few):
    monkeypatch.setattr(job_search, "FEW", few)
    chance, records, jobs = random.Random(few), JobStore(Database(tmp_path / "db")), []
    usual = to_spec(REQUEST, "us-east-1")
    for number in range(150):
        details = chance.choice([usual.details] * 5 + [ProcessingDetails(job_config={})])
        name = f"{chance.choice(['Bert', 'bert'])}-{number}"
        spec = structs.replace(usual, aws_name=name, details=details)
        state = new_state(spec)
        state.created, state.modified = chance.randrange(100), chance.randrange(100)
        state.status = chance.choice(CHOICES["status"])
        jobs.append(records.add(spec, {}, new_keys(), state, {}))
        if chance.random() < 0.2:
            records.delete(jobs.pop(chance.randrange(len(jobs))).id)
        query = JobQuery(
            **{
                key: chance.choice(CHOICES[key]) for key in chance.sample(list(CHOICES), number % 4)
            },
            sort_by=chance.choice(["created", "name", "status"]),
            descending=chance.random() < 0.5,
        )
        wanted = [job for job in jobs if matches(query, job)]
        wanted.sort(key=query.position, reverse=query.descending)
        assert [job.id for job in records.scan(query)] == [job.id for job in wanted], query
        for status, count in records.counts(query).items():
            assert count == sum(matches(replace(query, status=status), job) for job in jobs)
