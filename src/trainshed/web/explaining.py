"""The diagnosis of a log that is pasted or dropped."""

import io

from starlette.responses import Response

from trainshed.diagnosis.diagnose import diagnose
from trainshed.diagnosis.reading.files import read_text
from trainshed.diagnosis.reading.log import read_log
from trainshed.model.errors import UserError
from trainshed.web.job_page import Linked
from trainshed.web.visits import Visit

KEPT_CHARACTERS = 200_000  # of a pasted text, to show again


def form(visit: Visit) -> Response:
    return visit.render("explain.html", text="", findings=None, error=None)


def explain(visit: Visit) -> Response:
    """Diagnoses a log that was pasted into the form, or dropped and sent as the whole body."""
    text = visit.form.get("text", "")
    content = text.encode(errors="replace") if visit.form else visit.body
    shown = text if len(text) <= KEPT_CHARACTERS else ""
    try:
        log = read_text(io.BufferedReader(io.BytesIO(content)), visit.text("name") or "The text")
    except UserError as error:
        return visit.render("explain.html", 400, text=shown, findings=None, error=str(error))
    findings = [Linked(finding, {}) for finding in diagnose(read_log(log))]
    return visit.render("explain.html", text=shown, findings=findings, error=None)
