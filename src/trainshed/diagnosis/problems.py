"""Turns what trainshed itself found wrong into a finding, with no log to read."""

from trainshed.diagnosis.findings import error
from trainshed.diagnosis.rules import all_rules
from trainshed.model.errors import Problem
from trainshed.model.findings import Finding


def finding_for(problem: Problem) -> Finding:
    """Makes a problem's finding. A problem that has no fix gets its cause's usual one."""
    fix = problem.fix or all_rules()[problem.cause].fix
    return error(problem.cause, problem.summary.rstrip("."), fix, only_here=problem.only_here)
