from datetime import UTC, datetime, timedelta
from inspect import cleandoc

from support.jobs import LOG_GROUP, refusal
from support.server import wait_for


def metrics(**regexes):
    return {"MetricDefinitions": [{"Name": k, "Regex": regex} for k, regex in regexes.items()]}


def final(job):
    return {m["MetricName"]: m["Value"] for m in job.describe().get("FinalMetricDataList", [])}


def window():
    now = datetime.now(UTC)
    return {"StartTime": now - timedelta(minutes=10), "EndTime": now + timedelta(minutes=10)}


def test_regexes_give_final_values_and_series(trainer):
    job = trainer.run(
        """
        for loss in (4.0, 2.5, 5e-05): print({"eval_loss": loss})
        print("acc=nan acc=high acc=0.5\\racc=0.75")
        """,
        AlgorithmSpecification=metrics(
            loss=r"'eval_loss': ([0-9]+(.|e\-)[0-9]+),?", acc=r"(?<=acc=)(\S+)", never="x(1)"
        ),
    )
    assert final(job) == {"loss": 5e-05, "acc": 0.75}
    cloudwatch = trainer.server.client("cloudwatch")
    dimensions = [{"Name": "TrainingJobName", "Value": job.name}]
    metric = {"Namespace": LOG_GROUP, "MetricName": "loss", "Dimensions": dimensions}
    (point,) = cloudwatch.get_metric_statistics(
        **metric, **window(), Period=3600, Statistics=["Maximum", "SampleCount"]
    )["Datapoints"]
    assert (point["Maximum"], point["SampleCount"]) == (4.0, 3)
    query = {"Id": "a", "MetricStat": {"Metric": metric, "Period": 3600, "Stat": "p50"}}
    (result,) = cloudwatch.get_metric_data(MetricDataQueries=[query], **window())[
        "MetricDataResults"
    ]
    assert result["Values"] == [2.5]
    listed = cloudwatch.list_metrics(Dimensions=dimensions)["Metrics"]
    assert [entry["MetricName"] for entry in listed] == ["acc", "loss"]
    math = [{"Id": "a", "Expression": "1"}]
    assert "not offer" in refusal(cloudwatch.get_metric_data, MetricDataQueries=math, **window())


def test_each_host_has_utilization_metrics(trainer):
    script = cleandoc("""
        held = os.urandom(2**28)
        while True:
            sum(range(10**5))
            time.sleep(0.02)
    """)
    job = trainer.start(script, ResourceConfig={"InstanceCount": 2})

    def peak(name):
        points = trainer.server.client("cloudwatch").get_metric_statistics(
            Namespace=LOG_GROUP,
            MetricName=name,
            Dimensions=[{"Name": "Host", "Value": f"{job.name}/algo-2"}],
            Period=3600,
            Statistics=["Maximum"],
            **window(),
        )["Datapoints"]
        return max((point["Maximum"] for point in points), default=0)

    # Usage is sampled, so the job lives until a sample has seen what it holds.
    try:
        wait_for(lambda: peak("MemoryUtilization") > 3.1 and peak("CPUUtilization") > 0)
    finally:
        job.stop()
    assert 3.1 < peak("MemoryUtilization") < 4  # 256 MiB, and Python itself, of 8 GiB
    assert 0 < peak("DiskUtilization") < 1


def test_a_regex_that_backtracks_for_ever_is_dropped_with_a_notice(trainer):
    job = trainer.run(
        """
            print('early=9')
            for _ in range(3):
                print('a' * 99 + '!')
                print('loss=1')
        """,
        AlgorithmSpecification=metrics(slow="early=(.)|((a|aa)+)$", loss="loss=(.)"),
    )
    assert final(job) == {"loss": 1}
    assert job.log().count('Metric "slow" is no longer collected') == 1
