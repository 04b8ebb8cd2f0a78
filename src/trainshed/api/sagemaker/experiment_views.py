"""Describes experiments, trials and trial components as clients read them."""

import math

from trainshed.api.sagemaker.describe import authorship
from trainshed.aws_protocol.service import Reply
from trainshed.jobs.ownership import Viewer
from trainshed.resources.experiments import COMPONENT, TITLES, Experiments
from trainshed.resources.trial_components import with_progress
from trainshed.store.resources import Resource
from trainshed.util.timestamps import moment


def description(entity: Resource) -> Reply:
    return entity.request | authorship(entity) | {f"{TITLES[entity.kind]}Arn": entity.arn}


def summary(entity: Resource, experiments: Experiments, viewer: Viewer) -> Reply:
    is_component = entity.kind == COMPONENT
    shown = component_outline(entity, experiments, viewer) if is_component else description(entity)
    return shown | {f"{TITLES[entity.kind]}Source": shown.get("Source")}


def component_description(component: Resource, experiments: Experiments, viewer: Viewer) -> Reply:
    sources = [
        each.request["Source"]
        for each in (component, *experiments.jobs_of(component))
        if "Source" in each.request
    ]
    return component_outline(component, experiments, viewer) | {
        "Metrics": metrics_of(component, experiments),
        "Sources": sources or None,
    }


def component_outline(component: Resource, experiments: Experiments, viewer: Viewer) -> Reply:
    """Describes a trial component, without the parts that are slow to find."""
    # ExperimentAnalytics fails on a component that lacks these.
    empty: Reply = {"Parameters": {}, "InputArtifacts": {}, "OutputArtifacts": {}}
    shown = empty | description(viewer.resource(component))
    if job := experiments.job_of(component):
        shown = with_progress(shown, viewer.job(job))
        shown["LastModifiedTime"] = moment(max(component.modified, job.state.modified))
    return shown | {name: moment(shown.get(name)) for name in ("StartTime", "EndTime")}


def metrics_of(component: Resource, experiments: Experiments) -> list[Reply]:
    """Summarises a component's metrics, which for a run include those of its jobs.

    Clients keep the last metric of each name, so the run's own come last.
    """
    return [
        {
            "MetricName": metric.name,
            "SourceArn": owner.request.get("Source", {}).get("SourceArn", owner.arn),
            "TimeStamp": moment(metric.at),
            "Min": metric.least,
            "Max": metric.most,
            "Last": metric.last,
            "Count": metric.points,
            "Avg": metric.mean,
            "StdDev": metric.squares and math.sqrt(metric.squares / (metric.points - 1)),
        }
        for owner in (*experiments.jobs_of(component), component)
        for metric in experiments.lineage.summaries(owner.ref)
    ]
