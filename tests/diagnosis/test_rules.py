import re

import pytest
from support.sample_logs import BEGAN, FAILED, cause, traceback
from support.server import REPOSITORY

from trainshed.core.findings import Cause
from trainshed.diagnosis.generate_docs import causes_page
from trainshed.diagnosis.rule import all_rules

# Each row has a cause, and the last line of a traceback that must be diagnosed as that cause.
RAISED_ERRORS = [
    ("gpu-out-of-memory", "RuntimeError: CUDA error: out of memory"),
    ("host-out-of-memory", "ResourceExhaustedError: OOM when allocating tensor on device:CPU:0"),
    ("device-mismatch", "RuntimeError: Expected all tensors to be on the same device"),
    ("gpu-unavailable", "RuntimeError: CUDA error: no kernel image is available for execution"),
    ("xla-misconfigured", "RuntimeError: Missing XLA configuration"),
    ("distributed-misconfigured", "RuntimeError: Duplicate GPU detected : rank 0 and rank 1"),
]
# The FailureReasons that AWS gives, by their causes.
REASONS = {
    "quota-or-capacity": "CapacityError: Unable to provision requested ML compute capacity.",
    "image-unavailable": "ClientError: API error (404): manifest for own:1 not found",
    "access-denied": "ClientError: Data download failed:AccessDenied (403): Access Denied",
    "artifact-too-large": "ClientError: Artifact upload failed:Received a failed archive status",
    "disk-full": "ClientError: Data download failed:Insufficient disk space",
    "host-out-of-memory": "ClientError: Please use an instance type with more memory",
    "service-error": "InternalServerError: We encountered an internal error. Please try again.",
}


@pytest.mark.parametrize(("expected", "error"), RAISED_ERRORS)
def test_a_raised_error_gets_its_cause(expected, error):
    assert cause([*BEGAN, *traceback(error), *FAILED]) == expected


@pytest.mark.parametrize("expected", REASONS)
def test_the_services_reasons_are_known(expected):
    assert cause(f"Error for Training job a: Failed. Reason: {REASONS[expected]}") == expected


def test_a_job_that_dies_after_hours_of_uploading_has_too_large_an_artifact():
    statuses = [
        "2025-03-01 10:00:00 Uploading - Uploading",
        "2025-03-01 14:00:00 Failed - Training job",
    ]
    assert cause([*statuses, f"Failed. Reason: {REASONS['service-error']}"]) == "artifact-too-large"


def test_every_cause_has_a_rule_whose_texts_use_only_its_own_groups():
    assert list(all_rules()) == list(Cause)
    for pattern in (pattern for rule in all_rules().values() for pattern in rule.patterns):
        groups = dict.fromkeys(re.compile(pattern.regex).groupindex, "")
        assert (pattern.summary + pattern.fix).format(**groups)
        assert re.compile(f"{pattern.within}|{pattern.context}")


def test_the_page_of_causes_is_up_to_date():
    page = (REPOSITORY / "docs/reference/causes.md").read_text()
    assert page == causes_page(), "run: make docs"
