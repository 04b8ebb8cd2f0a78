"""Experiments, their metrics and Search, through boto3."""

import shutil
import sqlite3
import statistics
from contextlib import closing
from datetime import UTC, datetime

import pytest
from support.hosting import await_job, create_model
from support.jobs import ROLE, refusal, unique
from support.server import REPOSITORY, Server

from trainshed.store.database import MIGRATIONS
from trainshed.store.layout import Home

LOSS = {"MetricDefinitions": [{"Name": "val.loss", "Regex": "loss=([0-9.]+)"}]}
NOON = datetime(2025, 1, 1, 12, tzinfo=UTC).timestamp()


class Lab:
    """An experiment with one trial."""

    def __init__(self, server):
        self.sagemaker, self.metrics = map(server.client, ("sagemaker", "sagemaker-metrics"))
        self.experiment, self.trial = unique("Experiment"), unique("Trial")
        self.config = {"ExperimentName": self.experiment, "TrialName": self.trial}
        self.sagemaker.create_experiment(ExperimentName=self.experiment)
        self.sagemaker.create_trial(**self.config)

    def add(self, stem="run", **fields):
        name = unique(stem)
        self.sagemaker.create_trial_component(TrialComponentName=name, **fields)
        self.sagemaker.associate_trial_component(TrialComponentName=name, TrialName=self.trial)
        return name

    def describe(self, name):
        return self.sagemaker.describe_trial_component(TrialComponentName=name)

    def log(self, name, metric, values):
        data = [
            {"MetricName": metric, "Value": value, "Step": step, "Timestamp": NOON + 40 * step}
            for step, value in enumerate(values)
        ]
        return self.metrics.batch_put_metrics(TrialComponentName=name, MetricData=data)

    def series(self, arn, metric, stat="Last", axis="IterationNumber", period=None, **more):
        query = {"ResourceArn": arn, "MetricName": metric, "MetricStat": stat, "XAxisType": axis}
        queries = [query | {"Period": period or axis} | more]
        (result,) = self.metrics.batch_get_metrics(MetricQueries=queries)["MetricQueryResults"]
        points = dict(zip(result["XAxisValues"], result["MetricValues"], strict=True))
        return points if result["Status"] == "Complete" else result["Message"]

    def components(self, **query):
        listed = self.sagemaker.list_trial_components(**query)["TrialComponentSummaries"]
        return [each["TrialComponentName"] for each in listed]


@pytest.fixture
def lab(server):
    return Lab(server)


def where(name, operator, value=None):
    return {"Name": name, "Operator": operator} | ({} if value is None else {"Value": value})


def test_names_are_unique_in_any_letter_case(lab):
    sagemaker = lab.sagemaker
    taken = refusal(sagemaker.create_experiment, ExperimentName=lab.experiment.upper())
    assert taken.startswith("ValidationException") and "already exists" in taken
    sagemaker.update_experiment(ExperimentName=lab.experiment.lower(), Description="why")
    found = sagemaker.describe_experiment(ExperimentName=lab.experiment.lower())
    assert (found["ExperimentName"], found["Description"]) == (lab.experiment, "why")
    sagemaker.add_tags(ResourceArn=found["ExperimentArn"], Tags=[{"Key": "a", "Value": "1"}])
    assert len(sagemaker.list_tags(ResourceArn=found["ExperimentArn"])["Tags"]) == 1
    orphan = refusal(sagemaker.create_trial, TrialName=unique("t"), ExperimentName="nowhere")
    assert orphan == "ResourceNotFound: Experiment 'nowhere' does not exist."


def test_updates_are_merged_and_bad_ones_change_nothing(lab):
    name = lab.add(Parameters={"a": {"NumberValue": 1}, "b": {"StringValue": "x"}}, StartTime=NOON)

    def update(**changes):
        lab.sagemaker.update_trial_component(TrialComponentName=name, **changes)

    update(Parameters={"c": {"NumberValue": 3}}, ParametersToRemove=["b"])
    assert "finite" in refusal(update, Parameters={"d": {"NumberValue": float("nan")}})
    many = {f"p{number}": {"NumberValue": 1} for number in range(299)}
    assert "at most 300" in refusal(update, Parameters=many)
    found = lab.describe(name)
    assert found["Parameters"] == {"a": {"NumberValue": 1}, "c": {"NumberValue": 3}}
    assert found["StartTime"].timestamp() == NOON


def test_nothing_is_deleted_while_in_use_and_paging_survives_deletes(lab):
    sagemaker, names = lab.sagemaker, [lab.add() for _ in range(5)]
    assert "its trials first" in refusal(sagemaker.delete_experiment, ExperimentName=lab.experiment)
    assert "Disassociate" in refusal(sagemaker.delete_trial, TrialName=lab.trial)
    assert lab.trial in refusal(sagemaker.delete_trial_component, TrialComponentName=names[0])
    assert lab.components(TrialName=lab.trial, SortBy="Name", SortOrder="Ascending") == sorted(
        names
    )
    assert lab.components(TrialName=lab.trial, CreatedBefore=NOON) == []
    pages = sagemaker.get_paginator("list_trial_components").paginate(
        ExperimentName=lab.experiment, PaginationConfig={"PageSize": 2}
    )
    for name in pages.search("TrialComponentSummaries[].TrialComponentName"):
        assert name == names.pop()
        sagemaker.disassociate_trial_component(TrialComponentName=name, TrialName=lab.trial)
        sagemaker.delete_trial_component(TrialComponentName=name)
    sagemaker.delete_trial(TrialName=lab.trial)
    sagemaker.delete_experiment(ExperimentName=lab.experiment)


def test_metrics_are_summarised_and_read_back_as_series(lab):
    name, values = lab.add(), [1e9 + 4, 1e9 + 1, 1e9 + 2]
    errors = lab.log(name, "it's loss", [*values, float("inf")])["Errors"]
    assert errors == [{"Code": "VALIDATION_ERROR", "MetricIndex": 3}]
    found = lab.describe(name)
    (summary,), arn = found["Metrics"], found["TrialComponentArn"]
    assert [summary[key] for key in ("Max", "Min", "Last", "Count")] == [*values, 3]
    assert summary["StdDev"] == pytest.approx(statistics.stdev(values))
    assert lab.series(arn, "it's loss") == dict(enumerate(values))
    assert lab.series(arn, "it's loss", Start=1, End=1) == {1: values[1]}
    by_minute = lab.series(arn, "it's loss", "Count", "Timestamp", "OneMinute")
    assert by_minute == {NOON * 1000: 2, (NOON + 60) * 1000: 1}
    assert "must both be" in lab.series(arn, "it's loss", period="OneHour")
    assert "neither" in lab.series(f"{arn}x", "it's loss")
    assert refusal(lab.log, "no-such-run", "loss", [1]).startswith("ResourceNotFound")


def test_a_training_job_has_a_component_that_feeds_its_run(lab, trainer):
    run, _ = lab.add(), trainer.put("data/a", "")
    job = trainer.run(
        "print('loss=4'); print('loss=2'); Path('/opt/ml/model/m').write_text('x')",
        AlgorithmSpecification=LOSS,
        HyperParameters={"rate": "0.5", "optimizer": "adam", "day": "2024_01"},
        InputDataConfig=[trainer.channel("train", "data", ContentType="text/csv")],
        ExperimentConfig=lab.config | {"RunName": run, "TrialComponentDisplayName": "Training"},
    )
    name, described = f"{job.name}-aws-training-job", job.describe()
    arn, found = described["TrainingJobArn"], lab.describe(name)
    assert (found["DisplayName"], found["Status"]["PrimaryStatus"]) == ("Training", "Completed")
    assert found["EndTime"] == described["TrainingEndTime"]
    assert {
        "rate": {"NumberValue": 0.5},
        "day": {"StringValue": "2024_01"},
        "SageMaker.InstanceType": {"StringValue": "ml.m5.large"},
    }.items() <= found["Parameters"].items()
    assert found["InputArtifacts"] == {
        "train": {"Value": trainer.uri("data"), "MediaType": "text/csv"}
    }
    model = {"Value": described["ModelArtifacts"]["S3ModelArtifacts"]}
    assert found["OutputArtifacts"] == {"SageMaker.ModelArtifact": model}
    assert [(each["Avg"], each["Last"]) for each in found["Metrics"]] == [(3, 2)]
    assert lab.describe(run)["Metrics"] == found["Metrics"]
    assert lab.describe(run)["Sources"] == [found["Source"]]
    assert sum(lab.series(arn, "val.loss", "Count", "Timestamp", "OneHour").values()) == 2
    assert lab.components(SourceArn=arn.lower()) == [name]
    assert lab.components(TrialName=lab.trial) == [name, run]
    assert "No effect" not in job.log()
    trainer.sagemaker.delete_training_job(TrainingJobName=job.name)
    assert lab.components(TrialName=lab.trial) == [run]


def test_processing_and_transform_jobs_get_a_trial_if_they_name_none(lab, trainer):
    name, config = unique("job"), {"ExperimentName": lab.experiment}
    one = {"InstanceType": "ml.m5.large", "InstanceCount": 1}
    source = {"S3DataType": "S3Prefix", "S3Uri": trainer.put("in/a", "a")}
    trainer.sagemaker.create_processing_job(
        ProcessingJobName=name,
        RoleArn=ROLE,
        AppSpecification={"ImageUri": "mapped", "ContainerEntrypoint": ["false"]},
        ProcessingResources={"ClusterConfig": one | {"VolumeSizeInGB": 1}},
        ProcessingInputs=[
            {"InputName": "raw data", "S3Input": source | {"LocalPath": "/opt/ml/processing/in"}}
        ],
        ExperimentConfig=config,
    )
    trainer.sagemaker.create_transform_job(
        TransformJobName=name,
        ModelName=create_model(trainer),
        TransformInput={"DataSource": {"S3DataSource": source}},
        TransformOutput={"S3OutputPath": trainer.uri("out")},
        TransformResources=one,
        ExperimentConfig=config,
    )
    for kind, status in (("Processing", "Failed"), ("Transform", "Completed")):
        await_job(trainer, kind, name, status)
        (component,) = lab.components(TrialName=f"{name}-aws-{kind.lower()}-job")
        found = lab.describe(component)
        assert found["Status"]["PrimaryStatus"] == status
        assert list(found["InputArtifacts"].values()) == [{"Value": source["S3Uri"]}]
        filters = [where(f"SourceDetail.{kind}Job.{kind}JobName", "Equals", name)]
        assert search(lab, "ExperimentTrialComponent", Filters=filters) == [component]
    assert len(lab.sagemaker.list_trials(**config)["TrialSummaries"]) == 3


def test_a_job_is_refused_if_what_it_names_is_not_there(lab, trainer):
    for key in ("ExperimentName", "TrialName", "RunName"):
        assert "'nowhere' does not exist" in trainer.refusal(ExperimentConfig={key: "nowhere"})
    elsewhere = lab.config | {"ExperimentName": Lab(trainer.server).experiment}
    assert f"is in the experiment {lab.experiment}" in trainer.refusal(ExperimentConfig=elsewhere)


def search(lab, resource, options=None, **expression):
    pages = lab.sagemaker.get_paginator("search").paginate(
        Resource=resource,
        SearchExpression=expression,
        PaginationConfig={"PageSize": 2},
        **(options or {}),
    )
    kind = resource.removeprefix("Experiment") or resource
    return list(pages.search(f"Results[].{kind}.{kind}Name"))


def test_components_are_searched_and_sorted(lab):
    for stem, rate, losses in (("a", 0.1, [9, 10]), ("b", 0.01, [8, 2]), ("c", 1, [])):
        name = lab.add(
            stem,
            Parameters={"opt.rate": {"NumberValue": rate}, "kind": {"StringValue": f"{stem}'%"}},
            InputArtifacts={"train": {"Value": f"s3://{stem}{stem}/data"}},
            Tags=[{"Key": "team.name", "Value": stem}],
        )
        if losses:
            lab.log(name, "val.loss", losses)

    def found(*filters, operator="And", **options):
        ours = where("Parents.ExperimentName", "Equals", lab.experiment)
        inner = {"Operator": operator} | ({"Filters": list(filters)} if filters else {})
        resource = "ExperimentTrialComponent"
        names = search(lab, resource, options, Filters=[ours], SubExpressions=[inner])
        return "".join(name[0] for name in names)

    assert found() == "cba"
    assert found(SortBy="metrics.val.loss.max") == "abc"
    assert found(SortBy="Metrics.val.loss.Last", SortOrder="Ascending") == "bac"
    assert found(SortBy="Parameters.opt.rate") == "cab"
    assert found(where("Metrics.val.loss.Min", "LessThan", "9")) == "b"
    assert found(where("Metrics.val.loss", "NotExists")) == "c"
    assert found(where("Parameters.opt.rate", "Equals", "1")) == "c"
    assert found(where("Parameters.kind", "Contains", "a'%")) == "a"
    assert found(where("TrialComponent.InputArtifacts", "Contains", "//bb")) == "b"
    assert found(where("InputArtifacts.train.Value", "NotEquals", "s3://bb/data")) == "ca"
    assert found(where("Tags.team.name", "In", "a,b")) == "ba"
    assert found(where("CreationTime", "GreaterThan", "2020-01-01T00:00:00")) == "cba"
    either = (where("Tags.team.name", "Equals", "a"), where("DisplayName", "Contains", "c-"))
    assert found(*either) == "" and found(*either, operator="Or") == "ca"
    assert 'has no "Colour"' in refusal(found, where("Status.Colour", "Exists"))
    assert "Unknown property" in refusal(found, SortBy="Nothing")
    assert "needs a number" in refusal(found, where("Parameters.kind", "LessThan", "b"))
    assert "needs a time" in refusal(found, where("StartTime", "LessThan", "soon"))
    assert "needs a Value" in refusal(found, where("DisplayName", "Equals"))
    assert "does not offer" in refusal(lab.sagemaker.search, Resource="FeatureGroup")
    ours = [where("ExperimentName", "Equals", lab.experiment)]
    assert search(lab, "Experiment", Filters=ours) == [lab.experiment]
    assert search(lab, "ExperimentTrial", Filters=ours) == [lab.trial]


def test_training_jobs_are_searched(lab, trainer):
    project, _ = unique("project"), [trainer.put(key, "") for key in ("x/a", "y/a")]
    jobs = [
        trainer.start(
            f"print('loss={loss}')",
            AlgorithmSpecification=LOSS,
            HyperParameters={"epochs": epochs},
            InputDataConfig=[trainer.channel("train", train), trainer.channel("test", test)],
            Tags=[{"Key": "Project", "Value": project}],
        )
        for loss, epochs, train, test in ((10, "9", "x", "y"), (9, "10", "y", "x"))
    ]
    first, second = (job.wait().name for job in jobs)

    def found(*filters, options=None, **more):
        filters = [where("Tags.Project", "Equals", project), *filters]
        return search(lab, "TrainingJob", options, Filters=filters, **more)

    assert found(options={"SortBy": "Metrics.val.loss"}) == [first, second]
    assert found(options={"SortBy": "HyperParameters.epochs"}) == [second, first]
    assert found(where("HyperParameters.epochs", "GreaterThan", "9.5")) == [second]
    assert found(where("TrainingJobStatus", "Equals", "Failed")) == []
    channel = [
        where("InputDataConfig.ChannelName", "Equals", "train"),
        where("InputDataConfig.DataSource.S3DataSource.S3Uri", "Contains", "/x"),
    ]
    assert len(found(*channel)) == 2
    nested = {"NestedPropertyName": "InputDataConfig", "Filters": channel}
    assert found(NestedFilters=[nested]) == [first]


def test_artifacts_are_associated_with_a_run(lab):
    sagemaker, run = lab.sagemaker, lab.describe(lab.add())["TrialComponentArn"]
    chart = {"Source": {"SourceUri": f"s3://{unique('charts')}/roc"}, "ArtifactType": "ROCCurve"}
    arn = sagemaker.create_artifact(**chart)["ArtifactArn"]
    assert sagemaker.create_artifact(**chart)["ArtifactArn"] == arn
    assert "already exists" in refusal(sagemaker.create_artifact, **chart, ArtifactName="other")
    sagemaker.update_artifact(ArtifactArn=arn, ArtifactName="roc", Properties={"a": "1"})
    assert sagemaker.describe_artifact(ArtifactArn=arn)["Properties"] == {"a": "1"}
    assert len(sagemaker.list_artifacts(**chart["Source"])["ArtifactSummaries"]) == 1
    ends = {"SourceArn": run, "DestinationArn": arn}
    sagemaker.add_association(**ends, AssociationType="Produced")
    assert "already exists" in refusal(sagemaker.add_association, **ends)

    def associated(**query):
        listed = sagemaker.list_associations(SourceArn=run, **query)["AssociationSummaries"]
        return [each["DestinationName"] for each in listed]

    assert associated(DestinationType="ROCCurve") == ["roc"]
    assert associated(AssociationType="ContributedTo") == []
    sagemaker.delete_association(**ends)
    assert associated() == []
    sagemaker.delete_artifact(Source=chart["Source"])
    assert refusal(sagemaker.describe_artifact, ArtifactArn=arn).startswith("ResourceNotFound")


def test_a_job_from_before_experiments_has_a_component_after_the_upgrade(tmp_path):
    server = Server(shutil.copytree(REPOSITORY / "tests/faults/homes/0.1.0", tmp_path / "home"))
    with closing(sqlite3.connect(Home(server.home).database)) as database:
        database.executescript(
            "DROP TABLE links; DROP TABLE logged_points; DROP TABLE last_adopted;"
            "DROP TABLE resources;"
            f"{(MIGRATIONS / '0005_resources.sql').read_text()} PRAGMA user_version = 5;"
        )
    try:
        found = Lab(server.start()).describe("kept-job-aws-training-job")
    finally:
        server.close()
    assert found["Metrics"][0]["Last"] == 0.25
