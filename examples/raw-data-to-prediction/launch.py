"""Processing, tuning, an endpoint and a batch transform, on scikit-learn's wine data."""

from pathlib import Path

import sagemaker
from sagemaker.processing import ProcessingInput, ProcessingOutput
from sagemaker.s3 import S3Downloader, S3Uploader
from sagemaker.sklearn import SKLearn, SKLearnProcessor
from sagemaker.tuner import ContinuousParameter, HyperparameterTuner
from sklearn.datasets import load_wine

CODE, ROOT = Path(__file__).parent / "code", "/opt/ml/processing"
folder = f"s3://{sagemaker.Session().default_bucket()}/wines"
one_host = {"instance_type": "ml.m5.large", "instance_count": 1}
framework = {"framework_version": "1.2-1", "role": sagemaker.get_execution_role(), **one_host}

wines = load_wine(as_frame=True).frame
raw = wines.assign(alcohol=wines.alcohol.mask(wines.index % 20 == 7))
S3Uploader.upload_string_as_file_body(raw.to_csv(index=False), f"{folder}/raw/wines.csv")

SKLearnProcessor(**framework).run(
    str(CODE / "prepare.py"),
    inputs=[ProcessingInput(f"{folder}/raw", f"{ROOT}/raw")],
    outputs=[
        ProcessingOutput(f"{ROOT}/{part}", f"{folder}/{part}")
        for part in ("train", "validation", "batch")
    ],
)

tuner = HyperparameterTuner(
    SKLearn("train.py", source_dir=str(CODE), **framework),
    objective_metric_name="accuracy",
    metric_definitions=[{"Name": "accuracy", "Regex": r"accuracy=(\S+)"}],
    hyperparameter_ranges={"strength": ContinuousParameter(0.01, 100)},
    max_jobs=4,
    max_parallel_jobs=2,
)
tuner.fit({part: f"{folder}/{part}" for part in ("train", "validation")})
print(tuner.analytics().dataframe()[["TrainingJobName", "strength", "FinalObjectiveValue"]])

predictor = tuner.deploy(initial_instance_count=1, instance_type="ml.t2.medium")
some = wines[::70]
print("predicted", predictor.predict(some.drop(columns="target").values), "for", some.target.values)
predictor.delete_endpoint()

batch = tuner.best_estimator().transformer(**one_host, accept="text/csv", assemble_with="Line")
batch.transform(
    f"{folder}/batch",
    content_type="text/csv",
    split_type="Line",
    input_filter="$[:-1]",
    join_source="Input",
    output_filter="$[-2:]",
)
pairs = [
    line.split(",") for line in S3Downloader.read_file(f"{batch.output_path}/wines.csv.out").split()
]
print(f"batch accuracy: {sum(truth == guess for truth, guess in pairs) / len(pairs):.2f}")
