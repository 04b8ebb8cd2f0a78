"""Turns what trainshed itself found wrong into a finding, with no log to read."""

from trainshed.core.errors import Problem
from trainshed.core.findings import Finding
from trainshed.diagnosis.helpers import error
from trainshed.diagnosis.rule import all_rules


def finding_for(problem: Problem) -> Finding:
    """Makes a problem's finding. A problem that has no fix gets its cause's usual one."""
    fix = problem.fix or all_rules()[problem.cause].fix
    return error(problem.cause, problem.summary.rstrip("."), fix, only_here=problem.only_here)
