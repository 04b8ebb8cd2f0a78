import re
from inspect import cleandoc

import pytest
from support.clients import EXAMPLES, launch, launch_with


def test_the_demo_trains_and_scores_its_model(server):
    output = launch(server, EXAMPLES / "digits/launch.py")
    assert float(re.search(r"held-out images: ([0-9.]+)%", output)[1]) > 90
    assert "\n[trainshed] The image is rebuilt" in re.sub(r"\x1b\[\d+m", "", output)


def test_a_notebooks_usual_calls_work(server, tmp_path):
    files = {
        "code/train.py": """
            import os, shared
            print("loss=0.25", shared.WORD, os.listdir(os.environ["SM_CHANNEL_TRAIN"]))
            open("/opt/ml/model/weights", "w").close()
        """,
        "shared/__init__.py": "WORD = 'dependency'",
        "data/rows.csv": "1",
        "launch.py": """
            import sagemaker
            from sagemaker.pytorch import PyTorch
            from sagemaker.s3 import S3Downloader

            def estimator(entry_point):
                return PyTorch(
                    entry_point, source_dir="code", dependencies=["shared"], image_uri="mapped",
                    role=sagemaker.get_execution_role(), instance_type="ml.m5.large",
                    instance_count=2, use_spot_instances=True, max_run=600, max_wait=600,
                    metric_definitions=[{"Name": "loss", "Regex": "loss=([0-9.]+)"}],
                    tags=[{"Key": "team", "Value": "vision"}])

            first = estimator("train.py")
            first.fit({"train": sagemaker.Session().upload_data("data")}, logs=False)
            again = PyTorch.attach(first.latest_training_job.name)
            assert again.tags == [{"Key": "team", "Value": "vision"}]
            again.logs()
            S3Downloader.download(again.model_data, "fetched")
            print("series", list(again.training_job_analytics.dataframe()["value"])[0])

            open("code/broken.py", "w").write("1 / 0")
            try:
                estimator("broken.py").fit()
            except sagemaker.exceptions.UnexpectedStatusException as error:
                print("caught", "ZeroDivisionError" in str(error))
        """,
    }
    output = launch_with(server, tmp_path, files)
    assert output.count("loss=0.25 dependency ['rows.csv']") == 2
    assert "series 0.25" in output
    assert "caught True" in output
    assert (tmp_path / "fetched/model.tar.gz").exists()


def test_a_long_jobs_output_streams_while_it_runs(server, tmp_path):
    files = {
        "train.py": cleandoc("""
            import time
            print('first words')
            time.sleep(250)
        """),
        "launch.py": """
            import io, sys
            from sagemaker.pytorch import PyTorch
            estimator = PyTorch("train.py", image_uri="mapped", role="Any", instance_count=1,
                                instance_type="ml.m5.large")

            class StopOnSight(io.StringIO):
                def write(self, text):
                    if "first words" in text:
                        estimator.latest_training_job.stop()

            sys.stdout = StopOnSight()
            estimator.fit()
            assert estimator.latest_training_job.describe()["TrainingJobStatus"] == "Stopped"
        """,
    }
    assert "Job ended with status 'Stopped'" in launch_with(server, tmp_path, files)


ESTIMATORS = {
    "old scikit-learn": (
        "from sagemaker.sklearn import SKLearn as E; v = dict(framework_version='0.23-1')",
        "import sklearn.svm as s, sklearn as f; s.SVC().fit([[0], [1]], [0, 1])",
        "3.7 0.23.2",
    ),
    "xgboost": (
        "from sagemaker.xgboost import XGBoost as E; v = dict(framework_version='1.7-1')",
        "import xgboost as f; f.train({}, f.DMatrix([[0], [1]], [0, 1]))",
        "3.9 1.7.4",
    ),
    "pytorch": (
        cleandoc("""
            from sagemaker.pytorch import PyTorch as E
            v = dict(framework_version='2.3.0', py_version='py311')
        """),
        "import torch as f, torchvision; f.nn.Linear(1, 1)(f.ones(1)).backward()",
        "3.11 2.3.0",
    ),
    "tensorflow": (
        cleandoc("""
            from sagemaker.tensorflow import TensorFlow as E
            v = dict(framework_version='2.16', py_version='py310')
        """),
        "import tensorflow as f; f.keras.layers.Dense(1)(f.ones((1, 1)))",
        "3.10 2.16",
    ),
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_framework_estimator_trains_in_its_own_versions(server, tmp_path, name):
    estimator, script, versions = ESTIMATORS[name]
    options = "entry_point='train.py', role='Any', instance_type='ml.m5.large', instance_count=1"
    say_versions = "import sys; print('ran %d.%d' % sys.version_info[:2], f.__version__)"
    files = {
        "train.py": f"{script}\n{say_versions}",
        "launch.py": f"{estimator}\nE({options}, **v).fit()",
    }
    assert f"ran {versions}" in launch_with(server, tmp_path, files)


def test_telemetry_stays_off_when_a_notebook_names_its_own_defaults(server):
    script = cleandoc("""
        from sagemaker.telemetry import telemetry_logging
        print(telemetry_logging._requests_helper.__module__)
    """)
    assert "_trainshed.hooks.telemetry" in launch(server, "-c", script)
