"""Stopping a job, and running it again."""

from starlette.responses import RedirectResponse, Response

from trainshed.api.sagemaker.translate import to_spec
from trainshed.aws.errors import WireError
from trainshed.aws.models import load_model
from trainshed.aws.validation import validate
from trainshed.model.errors import UserError
from trainshed.model.instances import catalogue
from trainshed.model.rerunning import changed_request, read_pairs, training_request
from trainshed.store.jobs import NameTaken
from trainshed.web.visits import Visit, link


def stop(visit: Visit) -> Response:
    name = visit.job().spec.name
    visit.jobs.stop(name)
    return RedirectResponse(link(f"/jobs/{name}"), 303)


def rerun_form(visit: Visit, error: str | None = None) -> Response:
    job = visit.job()
    own = [f"{k}={v}" for k, v in job.spec.hyperparameters.items() if _is_editable(k, v)]
    return visit.render(
        "rerun.html",
        400 if error else 200,
        job=job,
        error=error,
        hyperparameters=visit.form.get("hyperparameters", "") if error else "\n".join(own),
        instance_type=visit.form.get(
            "instance_type", training_request(job)["ResourceConfig"].get("InstanceType")
        ),
        instance_types=catalogue(),
    )


def rerun(visit: Visit) -> Response:
    job, model = visit.job(), load_model("sagemaker")
    name = visit.jobs.names.next_after(job.spec.name)
    kept = {k: v for k, v in job.spec.hyperparameters.items() if not _is_editable(k, v)}
    try:
        lines = filter(str.strip, visit.form.get("hyperparameters", "").splitlines())
        original = training_request(job) | {
            "HyperParameters": kept | read_pairs(lines, "Each line")
        }
        request = changed_request(original, name, {}, visit.form.get("instance_type"))
        validate(model, model.shape(model.operations["CreateTrainingJob"].input), request)
        visit.jobs.create(
            to_spec(request, job.spec.region, owner=visit.member and visit.member.name),
            request,
            visit.jobs.records.tags(job.id),
        )
    except (UserError, WireError) as error:
        return rerun_form(visit, str(error))
    except NameTaken:
        return rerun_form(visit, f"Another run has just taken the name {name}. Try again.")
    return RedirectResponse(link(f"/jobs/{name}"), 303)


def _is_editable(name: str, value: str) -> bool:
    return not name.startswith("sagemaker_") and "=" not in name and (name + value).isprintable()
