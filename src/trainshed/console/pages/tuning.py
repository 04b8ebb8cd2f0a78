"""Tuning jobs: their list, and the trials of one as points."""

import math
from collections.abc import Sequence
from itertools import accumulate

from starlette.responses import RedirectResponse, Response

from trainshed.console.charts import Chart, draw, figure, scatter
from trainshed.console.context import Visit, link
from trainshed.console.pages.job import Linked
from trainshed.controllers.tuning.state import Campaign, Choices, Numbers, Trial
from trainshed.core.spec import Kind

SHOWN_JOBS = 100
SHOWN_TRIALS = 500


def tunings(visit: Visit) -> Response:
    """Shows the newest tuning jobs."""
    found = visit.hub.resources.all(Kind.TUNING)[:SHOWN_JOBS]
    return visit.render("tunings.html", tunings=[(each, Campaign.of(each)) for each in found])


def tuning(visit: Visit) -> Response:
    """Shows one tuning job, with its trials from best to worst."""
    stored = visit.hub.resources.get(Kind.TUNING, visit.request.path_params["name"])
    found = visit.viewer.resource(stored)
    findings = visit.viewer.findings(stored, visit.hub.tuners.explain(found.name))
    campaign = Campaign.of(found)
    ranked = campaign.ranked(campaign.trials)
    names = (name for definition in campaign.definitions for name in definition.ranges)
    return visit.render(
        "tuning.html",
        tuning=found,
        campaign=campaign,
        trials=[
            *ranked,
            *(each for each in campaign.trials if each.objective_status != "Succeeded"),
        ][:SHOWN_TRIALS],
        names=list(dict.fromkeys(names)),
        charts=charts_of(campaign),
        findings=[Linked(finding, {}) for finding in findings],
        is_owner=visit.viewer.owns(found),
    )


def stop(visit: Visit) -> Response:
    name = visit.request.path_params["name"]
    visit.viewer.require_owner(visit.hub.resources.get(Kind.TUNING, name))
    visit.hub.tuners.stop(name)
    return RedirectResponse(link(f"/tuning/{name}"), 303)


def charts_of(campaign: Campaign) -> list[Chart]:
    """Draws the objective's progress, and the objective against each hyperparameter.

    If job definitions give one name different ranges, each range gets its own chart.
    """
    ranked = campaign.ranked(campaign.trials)
    ranges = [pair for definition in campaign.definitions for pair in definition.ranges.items()]
    charts = [_progress(campaign)] if ranked else []
    for number, (name, range_) in enumerate(ranges):
        trials = [
            t for t in ranked if campaign.definitions[t.definition].ranges.get(name) == range_
        ]
        if trials and (name, range_) not in ranges[:number]:
            charts.append(_objective_against(name, range_, trials))
    return charts


def _progress(campaign: Campaign) -> Chart:
    """Draws each trial's objective, and the best so far."""
    definition = campaign.definitions[0]
    points = [
        (n, t.objective) for n, t in enumerate(campaign.trials, start=1) if t.objective is not None
    ]
    best = accumulate((value for _, value in points), max if definition.maximize else min)
    series = {
        "each trial": points,
        "best so far": [(n, value) for (n, _), value in zip(points, best, strict=True)],
    }
    return draw(
        definition.metric, series, x_shown=lambda number: f"#{number:,.0f}", dotted=["each trial"]
    )


def _objective_against(name: str, range_: Numbers | Choices, trials: Sequence[Trial]) -> Chart:
    """Draws the trials' objectives against one hyperparameter, on its range's scale."""

    def place(text: str | float) -> float:
        if isinstance(range_, Choices):
            return (range_.values.index(str(text)) + 0.5) / len(range_.values)
        scales = {"Logarithmic": math.log, "ReverseLogarithmic": lambda x: -math.log(1 - x)}
        low, value, high = map(
            scales.get(range_.scale, float), (range_.low, float(text), range_.high)
        )
        return (value - low) / (high - low) if high > low else 0.5

    if isinstance(range_, Choices):
        ticks = [
            (place(each), each.strip('"')[:12])
            for each in range_.values[:: math.ceil(len(range_.values) / 6)]
        ]
    else:
        middle = (
            math.sqrt(range_.low * range_.high)
            if range_.scale == "Logarithmic"
            else (range_.low + range_.high) / 2
        )
        ticks = [(place(each), figure(each)) for each in (range_.low, middle, range_.high)]
    points = [(place(t.values[name]), t.objective or 0, t.values[name]) for t in trials]
    return scatter(f"by {name}", points, ticks)
