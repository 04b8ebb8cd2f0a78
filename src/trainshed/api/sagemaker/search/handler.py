"""Filters, sorts and pages the records that Search looks through."""

from trainshed.api.sagemaker.listing import Place, page_in_order, place, refuse_other_accounts
from trainshed.api.sagemaker.ownership import viewer_of
from trainshed.api.sagemaker.router import operation
from trainshed.api.sagemaker.search.filters import as_number, read_expression
from trainshed.api.sagemaker.search.properties import find_property, resolved
from trainshed.api.sagemaker.search.records import records_of
from trainshed.app import App
from trainshed.aws_protocol.errors import not_offered
from trainshed.aws_protocol.service import Reply, Request
from trainshed.aws_protocol.service_models import load_model

# SearchRecord names these two kinds differently from the request's Resource.
_MEMBERS = {"ExperimentTrial": "Trial", "ExperimentTrialComponent": "TrialComponent"}


@operation("Search", for_jobs=True)
def search(request: Request, app: App) -> Reply:
    refuse_other_accounts(request)
    if "VisibilityConditions" in request:
        raise not_offered("VisibilityConditions in Search; filter on Tags.<key>")
    model, name = load_model("sagemaker"), _MEMBERS.get(request["Resource"], request["Resource"])
    expression = request.get("SearchExpression", {})
    records = records_of(name, expression, app, viewer_of(request))
    member = model.shapes["SearchRecord"].members[name]
    wanted = read_expression(model, member, expression)
    default_order = "CreationTime" if name == "ModelPackageGroup" else "LastModifiedTime"
    order = find_property(
        model, member, request.get("SortBy", default_order).removeprefix(f"{name}.")
    )
    missing = 1 if request.get("SortOrder") == "Ascending" else -1  # last, either way

    def place_of(record: Reply) -> Place:
        value = next(iter(order.values(record)), None)
        number = None if value is None else as_number(value)
        return place(value if number is None else number, record[f"{name}Arn"], missing)

    matching = list(filter(wanted, records))
    page, token = page_in_order(request, matching, place_of)
    return {
        "Results": [
            {name: {key: resolved(value) for key, value in record.items()}} for record in page
        ],
        "NextToken": token,
        "TotalHits": {"Value": len(matching), "Relation": "EqualTo"},
    }
