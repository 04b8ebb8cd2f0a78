"""A bundle withholds every setting that isn't known to be harmless."""

import json
import random
import shlex
import string
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from diagnosis.test_bundle import bundled
from support.explaining import explain
from support.hosting import await_job, create_model
from support.jobs import ROLE, unique
from support.sample_logs import BEGAN, FAILED, FORMS, traceback
from support.server import Server, wait_for
from support.tuning import Tuning

from trainshed.core.harmless_settings import is_harmless
from trainshed.core.masking import Mask
from trainshed.core.withheld_settings import Setting, withheld_settings

# What must be gone of each is its marker, which no escaping changes.
VARIABLES = {
    "PGPASSWORD": "zorka",
    "API_KEY_2": "zorkb-0001",
    "SSHPASS": 'it\'s "zorkc" $HOME\\',
    "REDIS_AUTH": "/zorkd/x",
    "COLOUR": "märke zorke",
    "WAREHOUSE": "postgres://reader:zorkf%21@db/rows",
    "CERTIFICATE": "zorkg first\nzorkh second",
    "DOOR": "48291357",
}
HYPERPARAMETERS = {
    "dbpassword": json.dumps("zorki"),
    "note": "call zorkj's desk",
    "options": json.dumps({"login": "zorkk", "retries": 3}),
    "pin": "7391",
}
MARKERS = [*(f"zork{letter}" for letter in "abcdefghijk"), "48291357", "7391"]
KEPT = {"epochs": "3", "lr": "5e-05", "fp16": "true", "optimizer": '"adamw"', "max_tokens": "512"}
ECHO = """
import shlex
for name, value in os.environ.items(): print(f"{name}={value}")
print(os.environ, json.dumps(dict(os.environ)), sys.argv, shlex.join(sys.argv), sep="\\n")
subprocess.run(["bash", "-c", "export -p; set -x; : \\"$SSHPASS\\""])
print("connecting with zorkf! as", os.environ["PGPASSWORD"])
print("epoch 1 of 1, ab test")
raise ValueError("refused " + os.environ["REDIS_AUTH"])
"""


def left_in(files, markers=MARKERS):
    return [(name, each) for name, text in files.items() for each in markers if each in text]


def test_a_jobs_values_go_from_every_file_and_the_rest_stays(trainer, tmp_path):
    job = trainer.run(
        ECHO,
        "Failed",
        Environment=VARIABLES | {"DB_PASS": "1", "SHORT": "ab", "NCCL_DEBUG": "WARN"},
        HyperParameters=HYPERPARAMETERS | KEPT,
    )
    files, printed = bundled(trainer.server, job.name, tmp_path)
    assert left_in(files | {"printed": printed}) == []
    described = json.loads(files["job.json"])
    assert described["TrainingJobName"] == job.name
    assert KEPT.items() <= described["HyperParameters"].items()
    assert described["Environment"]["NCCL_DEBUG"] == "WARN"
    for name in ("DB_PASS", "SHORT"):
        assert f"{name}={described['Environment'][name]}\n" in files["log.txt"]
        assert described["Environment"][name].startswith("withheld-")
    for text in ("epoch 1 of 1, ab test", "--epochs 3", "SM_MODEL_DIR=/opt/ml/model"):
        assert text in files["log.txt"]
    assert "the value of PGPASSWORD" in printed
    (finding,) = explain(trainer.server, tmp_path / "out.zip")
    assert finding["cause"] == "script-error"
    assert "ValueError: refused withheld-" in str(finding)


def test_a_processing_jobs_variables_and_arguments_go(trainer, tmp_path):
    name, arguments = unique("job"), ["--login", "zorkb", "--db=zorkc", "zorkd", "--rows", "20"]
    trainer.sagemaker.create_processing_job(
        ProcessingJobName=name,
        RoleArn=ROLE,
        Environment={"PLAIN": "zorka"},
        AppSpecification={
            "ImageUri": "mapped",
            "ContainerEntrypoint": ["sh", "-c", 'echo "got $PLAIN, $*"; exit 1', "sh"],
            "ContainerArguments": arguments,
        },
        ProcessingResources={
            "ClusterConfig": {
                "InstanceCount": 1,
                "InstanceType": "ml.m5.large",
                "VolumeSizeInGB": 1,
            }
        },
    )
    await_job(trainer, "Processing", name, "Failed")
    files, _ = bundled(trainer.server, name, tmp_path)
    assert left_in(files) == []
    assert "got withheld-" in files["log.txt"]
    assert "--rows 20" in files["log.txt"]


def test_a_models_variables_go_from_its_transform_jobs_bundle(trainer, tmp_path):
    name = unique("job")
    model = create_model(trainer, "raise OSError(os.environ['WORD'])", variables={"WORD": "zorka"})
    source = {"S3DataType": "S3Prefix", "S3Uri": trainer.put("rows", b"1")}
    trainer.sagemaker.create_transform_job(
        TransformJobName=name,
        ModelName=model,
        TransformInput={"DataSource": {"S3DataSource": source}},
        TransformOutput={"S3OutputPath": trainer.uri("out")},
        TransformResources={"InstanceType": "ml.m5.large", "InstanceCount": 1},
    )
    await_job(trainer, "Transform", name, "Failed")
    files, _ = bundled(trainer.server, name, tmp_path)
    assert left_in(files) == []
    assert "OSError: withheld-" in files["log.txt"]


def test_a_tuning_jobs_findings_quote_none_of_its_values(trainer, tmp_path):
    request = trainer.request(
        "raise OSError(os.environ['A'], sys.argv)", Environment={"A": "zorka"}
    )
    launcher = SimpleNamespace(request=lambda script: request, sagemaker=trainer.sagemaker)
    ranges = {"CategoricalParameterRanges": [{"Name": "x", "Values": ["zorkb", "zorkc"]}]}
    tuning = Tuning(launcher, "", budget=1, ranges=ranges)
    wait_for(lambda: tuning.describe()["HyperParameterTuningJobStatus"] == "Failed")
    files, _ = bundled(trainer.server, tuning.name, tmp_path)
    assert left_in(files) == []
    assert "withheld-1" in files["report.md"]


@pytest.mark.parametrize("form", ["plain", "json"])
def test_a_saved_log_gives_its_own_settings_away(tmp_path, form):
    described = {"Environment": {"A": "zorka"}, "Tags": [{"Key": "k", "Value": "zorka"}]}
    said = [
        *json.dumps(described, indent=2).splitlines(),
        'SM_HPS={"b":"zorkb","epochs":3}',
        "SM_HP_C=zorkc",
        'SM_USER_ARGS=["--d","zorkd"]',
        "WAREHOUSE=zorke",
        "environ({'F': 'zorkf', 'HOME': '/root'})",
        "/opt/conda/bin/python train.py --g some zorkg --epochs 3",
        "HyperParameters:",
        "  h: zorkh",
        '{"hyperparameters": {"i": "zorki", "j": "cut sho',
        "using zorka zorkb zorkc zorkd zorke zorkf zorkh zorki",
    ]
    log = FORMS[form]([*BEGAN, *said, *traceback("KeyError: 'zorkb'"), *FAILED])
    (tmp_path / "log").write_text(log if isinstance(log, str) else "\n".join(log))
    files, _ = bundled(Server(tmp_path / "home"), tmp_path / "log", tmp_path)
    assert left_in(files) == []
    assert "--epochs 3" in files["log.txt"]


@pytest.mark.parametrize(
    ("name", "value", "harmless"),
    [
        ("MAX_STEPS", "100000", True),
        ("use_auth_token", "True", True),
        ("pad_token_id", "50256", True),
        ("token_dropout", "0.1", True),
        ("sizes", "1111," * 60 + "end", False),
        ("hidden", "[64, 64]", True),
        ("model_name", '"distilbert-base-uncased"', True),
        ("output_dir", '"/opt/ml/model"', True),
        ("zero", '{"stage": 2, "device": "cpu"}', True),
        ("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:128", True),
        ("model_name", "acme/payroll", False),
        ("PGPASSWORD", "1234", False),
        ("PGPASSWORD", "test", False),
        ("apiKey", "/opt/ml/x", False),
        ("credentials", '{"id": 1234}', False),
        ("NCCL_TOKEN", "abc", False),
        ("data", "s3://bucket/key?signature=abc", False),
        ("SM_ANYTHING", "word", False),
        ("sagemaker_mpi_custom_mpi_options", '"-x A=word"', False),
    ],
)
def test_only_what_is_known_to_be_harmless_is_shown(name, value, harmless):
    assert is_harmless(name, value, is_variable=name.isupper()) == harmless


def test_the_drivers_command_of_sdk_v3_is_harmless():
    script = "/opt/ml/input/data/sm_drivers/sm_train.sh"
    command = ["/bin/bash", "-c", f"chmod +x {script} && {script}"]
    assert withheld_settings({"ContainerEntrypoint": command}) == []


def test_a_tuning_range_may_be_named_like_a_map_of_settings():
    assert withheld_settings({"ranges": {"environment": {"type": "numbers", "low": 0.1}}}) == []


def test_no_escaping_or_cut_hides_a_value():
    chance = random.Random(0)
    escapes = [str, json.dumps, repr, shlex.quote, lambda text: json.dumps([text])]
    for _ in range(300):
        odd = "".join(chance.choices(string.punctuation + " é\t", k=4))
        value = f"beginning{odd}conclusion"
        mask = Mask([Setting("name", value)])
        escaped = chance.choice(escapes)(chance.choice(escapes)(value))
        for text in (escaped, quote(value, safe=""), f"{value[:11]}...", f"...{value[8:]}"):
            masked = mask.text(f"said {text} twice")
            assert ("beginning" in masked, "conclusion" in masked) == (False, False), text
            assert masked.startswith("said ")
            assert masked.endswith(" twice")


def test_many_values_are_found_as_few_are():
    values = [f"{number}-secret{'s' * (number % 3)}" for number in range(200)] + ["abcd"]
    mask = Mask([Setting("name", value) for value in values])
    assert mask.text(" ".join([*values, "end"])) == "<withheld> " * len(values) + "end"


def test_a_withheld_number_leaves_other_numbers_alone():
    mask = Mask([Setting("pin", "3600")])
    assert mask.text("3600 0.3600 13600 3600.5") == "<withheld> 0.3600 13600 3600.5"
