"""What last went wrong in an endpoint that is still up."""

from trainshed.diagnosis.diagnose import diagnose
from trainshed.diagnosis.findings import amended, warning
from trainshed.diagnosis.kinds import for_its_kind
from trainshed.diagnosis.reading.lines import TRACEBACK
from trainshed.diagnosis.reading.log import read_entries
from trainshed.jobs.evidence import log_entries
from trainshed.model.findings import Cause, Finding, Severity
from trainshed.model.job import Job
from trainshed.store.logs import LogStore

_RESTARTED = "The model's server ended with status"


def latest_request_error(job: Job, logs: LogStore) -> list[Finding]:
    entries = log_entries(job, logs)
    for start in reversed(range(len(entries))):
        if _RESTARTED in (text := entries[start].text):
            summary, fix = "the model's server died, and was started again", "read the log above it"
            return [warning(Cause.SCRIPT_ERROR, summary, fix, evidence=[text])]
        if TRACEBACK in text:
            note = "this is the latest request to fail; the endpoint stayed up"
            return [
                amended(for_its_kind(finding, job.spec), note, severity=Severity.WARNING)
                for finding in diagnose(read_entries(entries[start:], []))[:1]
            ]
    return []
