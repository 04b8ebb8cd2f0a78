"""Fills a home with jobs of every kind, some ended and some under way, and checks it afterwards.

`write_busy_home.py` stores such a home as a fixture, and `test_upgrade.py` opens it.
"""

import json
import textwrap

from support.hosting import Endpoint, await_job, create_config, create_model
from support.jobs import ENDED, PRELUDE, ROLE, Job, Trainer
from support.server import wait_for

BUCKET = "every-kind"
IMAGE = "mapped-system"
TAGS = [{"Key": "team", "Value": "speech"}]
# Each kind has names of its own, so one name serves for all of them.
DONE = "done"
BUSY = "busy"
ONE_HOST = {"InstanceType": "ml.m5.large", "InstanceCount": 1}
# Five jobs run and the sixth waits for a place. An endpoint's instance takes none.
CONFIG = "[limits]\nmax_running_jobs = 5\n"

WAIT = """
def wait_to_be_released():
    print("ready", flush=True)
    while not Path("/opt/ml/output/released").exists(): time.sleep(0.05)
"""
TRAIN = """
Path("/opt/ml/checkpoints/first").write_text("1")
if os.environ["TRAINING_JOB_NAME"] == "busy": wait_to_be_released()
Path("/opt/ml/checkpoints/second").write_text("2")
print("loss=0.5")
Path("/opt/ml/model/weights").write_text(os.environ["SM_HP_RATE"])
"""
PROCESS = """
if os.environ["PROCESSING_JOB_NAME"] == "busy": wait_to_be_released()
config = json.loads(Path("/opt/ml/config/processingjobconfig.json").read_text())
Path("/opt/ml/processing/out/name").write_text(config["ProcessingJobName"])
"""
SERVE = """
def model_fn(model_dir):
    return Path(model_dir, "word").read_text()

def transform_fn(model, body, content_type, accept):
    if os.environ.get("TRANSFORM_JOB_NAME") == "busy": wait_to_be_released()
    return model + (body if isinstance(body, str) else bytes(body).decode()), "text/plain"
"""
TRIAL = """
if os.environ["TRAINING_JOB_NAME"].startswith("busy-002"): wait_to_be_released()
print("loss=" + os.environ["SM_HP_X"])
"""


def trainer_of(server):
    trainer = Trainer(server)
    trainer.s3.delete_bucket(Bucket=trainer.bucket)
    trainer.bucket = BUCKET
    return trainer


def populate(server, call):
    """Leaves the jobs named BUSY running. `call` makes a call to the server's internal API."""
    trainer = trainer_of(server)
    sagemaker = trainer.sagemaker
    trainer.s3.create_bucket(Bucket=BUCKET)
    trainer.put("rows/a.csv", b"1,2")
    key = server.client("kms").create_key()["KeyMetadata"]["Arn"]
    encrypted = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key}
    trainer.s3.put_object(Bucket=BUCKET, Key="secret", Body=b"sealed", **encrypted)
    sagemaker.create_experiment(ExperimentName="study")
    sagemaker.create_trial(TrialName="run", ExperimentName="study")
    model = create_model(trainer, WAIT + SERVE, word="hi ", image=IMAGE)
    _start_one_of_each(trainer, DONE, model, key)
    _await_one_of_each(trainer, DONE)
    config = create_config(trainer, model)
    Endpoint(trainer, config, DONE).wait().delete()
    wait_for(lambda: not _unfinished(server))
    sample = trainer.request("pass", image=IMAGE, InputDataConfig=[trainer.channel("a", "many")])
    trainer.put("many/rows.csv", "".join(f"{row},1\n" for row in range(5000)))
    size = {"step": 1, "steps": 2, "largest_share": 0.5}
    Job(trainer, call("StartTrial", request=sample, region="us-east-1", **size)["name"]).wait()
    Endpoint(trainer, config, BUSY).wait()
    _start_one_of_each(trainer, BUSY, model, key)
    call("RecreateJob", name=f"{DONE}.transform")
    wait_for(lambda: len(_trials(trainer, BUSY)) == 2)
    for job in _unfinished(server):
        if job["name"].startswith(BUSY) and job["kind"] not in ("endpoint", "tuning"):
            wait_for(lambda job=job: "ready" in server.cli("logs", job["id"]).stdout)
    _start_processing(trainer, "queued")


def release(server):
    """Lets the jobs that are running go on to their end."""
    for folder in server.home.glob("work/*/*/hosts/*/root/opt/ml/output"):
        (folder / "released").touch()


def answers_about_ended_jobs(server):
    """Collects what clients are told of all that is named DONE."""
    sagemaker = server.client("sagemaker")
    answers = {
        "training": sagemaker.describe_training_job(TrainingJobName=DONE),
        "processing": sagemaker.describe_processing_job(ProcessingJobName=DONE),
        "transform": sagemaker.describe_transform_job(TransformJobName=DONE),
        "tuning": sagemaker.describe_hyper_parameter_tuning_job(HyperParameterTuningJobName=DONE),
        "log groups": server.client("logs").describe_log_groups(
            logGroupNamePrefix=f"/aws/sagemaker/Endpoints/{DONE}"
        ),
    }
    for kind in ("training", "processing", "transform"):
        answers[f"tags of {kind}"] = sagemaker.list_tags(
            ResourceArn=answers[kind][f"{kind.title()}JobArn"]
        )
        answers[f"component of {kind}"] = sagemaker.describe_trial_component(
            TrialComponentName=f"{DONE}-aws-{kind}-job"
        )
    for trial in answers["tuning"]["BestTrainingJob"], *_trials(trainer_of(server), DONE):
        name = trial["TrainingJobName"]
        answers[name] = sagemaker.describe_training_job(TrainingJobName=name)
    for answer in answers.values():
        del answer["ResponseMetadata"]
    listed = json.loads(server.cli("ls", "--json").stdout)
    kept = (DONE, "trainshed-forecast")
    answers["ls"] = {job["id"]: job for job in listed if job["name"].startswith(kept)}
    return json.loads(json.dumps(answers, default=lambda moment: moment.timestamp()))


def assert_all_goes_on(server):
    """Checks that the jobs named BUSY end well, and that nothing of any job is lost."""
    trainer = trainer_of(server)
    _await_one_of_each(trainer, BUSY)
    await_job(trainer, "Processing", "queued", "Completed")
    assert trainer.get("processed/queued/name") == b"queued"
    assert trainer.get("secret") == b"sealed"
    for name in (DONE, BUSY):
        job = Job(trainer, name)
        assert job.files() == {"weights": b"0.1"}
        assert job.lines().count("loss=0.5") == 1
        assert job.describe()["FinalMetricDataList"][0]["Value"] == 0.5
        assert trainer.get(f"checkpoints/{name}/first") == b"1"
        assert trainer.get(f"checkpoints/{name}/second") == b"2"
        assert trainer.get(f"processed/{name}/name") == name.encode()
        assert trainer.get(f"transformed/{name}/a.csv.out") == b"hi 1,2"
        assert [each["TrainingJobStatus"] for each in _trials(trainer, name)] == ["Completed"] * 3
    components = trainer.sagemaker.list_trial_components(TrialName="run")
    assert len(components["TrialComponentSummaries"]) == 7
    listed = trainer.sagemaker.list_transform_jobs()["TransformJobSummaries"]
    assert [each["TransformJobName"] for each in listed] == [BUSY, DONE]


def _start_one_of_each(trainer, name, model, key):
    shared = {"Tags": TAGS, "ExperimentConfig": {"TrialName": "run"}}
    metrics = {"MetricDefinitions": [{"Name": "loss", "Regex": "loss=(.*)"}]}
    trainer.start(
        WAIT + TRAIN,
        image=IMAGE,
        TrainingJobName=name,
        HyperParameters={"rate": "0.1"},
        AlgorithmSpecification=metrics,
        OutputDataConfig={"KmsKeyId": key},
        CheckpointConfig={"S3Uri": trainer.uri(f"checkpoints/{name}")},
        EnableManagedSpotTraining=True,
        # The fixture must not run out of time while it lies in the repository.
        StoppingCondition={"MaxWaitTimeInSeconds": 2_000_000_000},
        **shared,
    )
    _start_processing(trainer, name)
    trainer.sagemaker.create_transform_job(
        TransformJobName=name,
        ModelName=model,
        TransformInput={
            "DataSource": trainer.channel("input", "rows/")["DataSource"],
            "ContentType": "text/csv",
        },
        TransformOutput={"S3OutputPath": trainer.uri(f"transformed/{name}")},
        TransformResources=ONE_HOST,
        **shared,
    )
    definition = trainer.request(WAIT + TRIAL, image=IMAGE, AlgorithmSpecification=metrics)
    del definition["TrainingJobName"]
    definition["StaticHyperParameters"] = definition.pop("HyperParameters")
    trainer.sagemaker.create_hyper_parameter_tuning_job(
        HyperParameterTuningJobName=name,
        HyperParameterTuningJobConfig={
            "Strategy": "Grid",
            "HyperParameterTuningJobObjective": {"Type": "Minimize", "MetricName": "loss"},
            "ResourceLimits": {"MaxParallelTrainingJobs": 1},
            "ParameterRanges": {
                "CategoricalParameterRanges": [{"Name": "x", "Values": ["1", "2", "3"]}]
            },
        },
        TrainingJobDefinition=definition,
        Tags=TAGS,
    )


def _start_processing(trainer, name):
    code = trainer.put("process.py", PRELUDE + textwrap.dedent(WAIT + PROCESS))
    source = {"S3Uri": code, "S3DataType": "S3Prefix", "LocalPath": "/opt/ml/processing/code"}
    output = {
        "S3Uri": trainer.uri(f"processed/{name}"),
        "LocalPath": "/opt/ml/processing/out",
        "S3UploadMode": "EndOfJob",
    }
    trainer.sagemaker.create_processing_job(
        ProcessingJobName=name,
        RoleArn=ROLE,
        AppSpecification={
            "ImageUri": IMAGE,
            "ContainerEntrypoint": ["python3", "/opt/ml/processing/code/process.py"],
        },
        ProcessingResources={"ClusterConfig": ONE_HOST | {"VolumeSizeInGB": 1}},
        ProcessingInputs=[{"InputName": "code", "S3Input": source}],
        ProcessingOutputConfig={"Outputs": [{"OutputName": "out", "S3Output": output}]},
        Tags=TAGS,
        ExperimentConfig={"TrialName": "run"},
    )


def _await_one_of_each(trainer, name):
    def tuning_status():
        describe = trainer.sagemaker.describe_hyper_parameter_tuning_job
        return describe(HyperParameterTuningJobName=name)["HyperParameterTuningJobStatus"]

    for kind in ("Training", "Processing", "Transform"):
        await_job(trainer, kind, name, "Completed")
    wait_for(lambda: tuning_status() in ENDED)
    assert tuning_status() == "Completed"


def _trials(trainer, name):
    listing = trainer.sagemaker.list_training_jobs_for_hyper_parameter_tuning_job
    return listing(HyperParameterTuningJobName=name)["TrainingJobSummaries"]


def _unfinished(server):
    listed = json.loads(server.cli("ls", "--json").stdout)
    return [job for job in listed if job["status"] not in ENDED]
