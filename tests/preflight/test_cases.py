"""Pre-flight's findings for the programs in cases/, with no server and no runtime built.

support/preflight_cases.py describes the format of a case.
"""

import msgspec
import pytest
from support.preflight_cases import check_case, load_cases, script_case


def cases(group):
    return pytest.mark.parametrize("case", load_cases(group), ids=lambda case: case.name)


def described(findings):
    return [(f"{each.severity} {each.cause}", each.location) for each in findings]


@cases("one_finding")
def test_a_problem_is_found_with_its_line_and_a_fix(case, tmp_path):
    (finding,) = check_case(case, tmp_path).findings
    assert described([finding]) == case.expected
    assert finding.fix


@cases("no_finding")
def test_a_sound_job_gets_no_finding(case, tmp_path):
    assert check_case(case, tmp_path).findings == []


@cases("really_fails")
def test_a_job_that_really_fails_gets_an_error(case, tmp_path):
    (error,) = check_case(case, tmp_path).errors
    assert described([error]) == case.expected


@cases("really_completes")
def test_a_job_that_only_looks_broken_gets_no_error(case, tmp_path):
    assert check_case(case, tmp_path).errors == []


def test_a_token_in_the_source_is_reported_but_not_repeated(tmp_path):
    # It is put together here, so that secret scanners find nothing in the repository.
    token = "hf_" + "aB" * 17
    case = script_case(f"\nTOKEN = '{token}'", image="pytorch-training:2.3.0-cpu-py311")
    (finding,) = check_case(case, tmp_path).findings
    assert described([finding]) == [("warning private-files-shipped", "train.py:2")]
    assert finding.fix
    assert b"hf_aB" not in msgspec.json.encode(finding)
