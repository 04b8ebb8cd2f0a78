"""The modules of AWS's images that scripts import."""

import json

import numpy as np
import pytest
from injected.xgboost_algorithm.helpers import IMAGE, as_libsvm, examples, final_metrics, plain
from support.explaining import explain
from support.hosting import Endpoint, create_config, create_model
from support.jobs import REGISTRY, UNCHECKED


def test_the_toolkits_describe_the_job_and_debugger_hooks_say_they_do_nothing(trainer):
    script = """
    import sagemaker_containers, smdebug.pytorch as smd
    from sagemaker_containers import entry_point
    from sagemaker_containers.beta import framework
    from sagemaker_training import environment
    from smdebug import SaveConfig, modes

    entry_point._wait_hostname_resolution()
    env = environment.Environment()
    assert dict(env) == json.loads(os.environ["SM_TRAINING_ENV"])
    assert env.to_cmd_args() == framework.mapping.to_cmd_args(env.hyperparameters) == sys.argv[1:]
    assert env.to_env_vars().items() <= os.environ.items()
    for hook in smd.get_hook(create_if_not_exists=True), smd.Hook("o", save_config=SaveConfig()):
        hook.register_module(object())
        hook.set_mode(modes.TRAIN)
        hook.save_scalar("loss", 1, sm_metric=True)
    report(rate=env.hyperparameters["rate"], model=sagemaker_containers.training_env().model_dir)
    """
    job = trainer.run(script, HyperParameters={"rate": "0.5"})
    assert job.reported() == {"rate": 0.5, "model": "/opt/ml/model"}
    assert job.log().count("smdebug's hooks do nothing here") == 1


def test_a_package_of_the_jobs_own_wins(trainer):
    files = {"smdebug/__init__.py": "", "smdebug/trials.py": "own = True"}
    job = trainer.run("from smdebug.trials import own; report(own=own)", files=files)
    assert job.reported() == {"own": True}


@pytest.mark.parametrize(
    ("script", "name", "options"),
    [
        ("from smdebug.trials import create_trial", "smdebug.trials", {}),
        ("from sagemaker_training import runner", "sagemaker_training.runner", {}),
        ("from smdebug.pytorch import Other", "smdebug.pytorch.Other", UNCHECKED),
        ("import sagemaker_training as t; t.entry_point.run()", "entry_point.run", UNCHECKED),
    ],
)
def test_a_part_that_isnt_provided_is_named(trainer, script, name, options):
    job = trainer.run(script, "Failed", **options)
    assert ("Nothing was run" in job.log()) == (not options)
    finding = explain(trainer.server, job.name)[0]
    assert (finding["cause"], finding["only_here"]) == ("missing-module", True)
    assert f"{name} isn't in trainshed's stand-in" in finding["summary"]


def test_an_endpoint_imports_what_its_training_script_does(trainer):
    script = """
import smdebug.pytorch
from sagemaker_containers.beta.framework import encoders, worker
from sagemaker_training import environment
def model_fn(model_dir): return environment.Environment().model_dir == model_dir
def transform_fn(model, body, content_type, accept):
    return worker.Response(encoders.encode([model], "application/json"), "application/json")
"""
    endpoint = Endpoint(trainer, create_config(trainer, create_model(trainer, script))).wait()
    assert json.loads(endpoint.invoke("1")) == [True]
    endpoint.delete()


ACROSS_HOSTS = """
import pickle, xgboost
from sagemaker_containers import entry_point
from sagemaker_xgboost_container import checkpointing, distributed
from sagemaker_xgboost_container.data_utils import get_dmatrix
from smdebug.xgboost import Hook

def train(rows, is_master):
    settings = dict(objective="reg:squarederror", tree_method="hist", base_score=0.5)
    arguments = dict(params=settings, dtrain=rows, evals=[(rows, "train")], callbacks=[Hook("out")])
    model = checkpointing.train(dict(arguments, num_boost_round=12), "/tmp/kept")
    report(leads=is_master, kept=checkpointing.load_checkpoint("/tmp/kept")[1])
    if is_master:
        model.save_model("/opt/ml/model/model")

entry_point._wait_hostname_resolution()
rows = get_dmatrix(os.environ["SM_CHANNEL_TRAIN"], "libsvm")
hosts, host = json.loads(os.environ["SM_HOSTS"]), os.environ["SM_CURRENT_HOST"]
distributed.rabit_run(train, dict(rows=rows), rows is not None, hosts, host, update_rabit_args=True)
"""


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["1.0-1", "1.2-2", "1.3-1", "1.5-1", "1.7-1", "3.0-5"])
def test_an_xgboost_script_learns_from_every_hosts_shard(trainer, tmp_path, version):
    table, image = examples(400, 1), IMAGE.replace("1.7-1", version)
    table[:, 0] = 10 * (table[:, 5] > 0)
    for label in (0, 10):  # neither shard is enough, and the third host gets none
        trainer.put(f"shards/{label}", as_libsvm(table[table[:, 0] == label]))
    channel = trainer.channel("train", "shards/", {"S3DataDistributionType": "ShardedByS3Key"})
    job = trainer.run(
        ACROSS_HOSTS,
        image=image,
        InputDataConfig=[channel],
        ResourceConfig={"InstanceCount": 3},
        HyperParameters={"eval_metric": '"rmse"'},
    )
    assert sorted((each["leads"], each["kept"]) for each in job.reports()) == [(0, 12), (1, 12)]
    source = 'report(predicted=xgboost.Booster(model_file="model").predict(matrix("table")))'
    predicted = plain(tmp_path, source, job, image, table=table)["predicted"]
    assert np.allclose(predicted, table[:, 0], atol=0.3)
    assert final_metrics(job)["train:rmse"] < 0.3


@pytest.mark.heavy
def test_keras_takes_the_debuggers_hook_as_a_callback(trainer):
    script = """
    import numpy, smdebug.tensorflow as smd, tensorflow as tf
    hook = smd.KerasHook.create_from_json_file()
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile(hook.wrap_optimizer(tf.keras.optimizers.SGD()), "mse")
    hook.set_mode(smd.modes.TRAIN)
    model.fit(numpy.ones((4, 1)), numpy.ones(4), callbacks=[hook])
    """
    job = trainer.run(script, image=f"{REGISTRY}/tensorflow-training:2.16-cpu-py310")
    assert job.log().count("smdebug's hooks do nothing here") == 1
