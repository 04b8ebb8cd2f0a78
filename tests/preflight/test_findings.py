"""What `check` says of jobs for AWS's images, none of which is built."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.jobs import REGISTRY, Trainer, merged

from trainshed.client import daemon
from trainshed.store.layout import Home

OLD_SKLEARN = "sagemaker-scikit-learn:0.23-1-cpu-py3"
TORCH, NEW_TORCH = "pytorch-training:2.3.0-cpu-py311", "pytorch-training:2.7.1-gpu-py312"
OLD_TORCH = "pytorch-training:1.4.0-gpu-py3"
HF = "huggingface-pytorch-training:{}-gpu-py3"
HF_4_6, HF_4_11 = HF.format("1.7-transformers4.6"), HF.format("1.9-transformers4.11")
HF_4_36, HF_4_56 = HF.format("2.1-transformers4.36"), HF.format("2.8-transformers4.56")
COMPILER = "huggingface-pytorch-trcomp-training:1.11.0-transformers4.21.1-gpu-py38"

GPU = {"ResourceConfig": {"InstanceType": "ml.p3.2xlarge"}}
TWO = {"ResourceConfig": {"InstanceCount": 2}}
DDP = merged(TWO, {"HyperParameters": {"sagemaker_distributed_dataparallel_enabled": "true"}})
XLA = merged(GPU, {"HyperParameters": {"sagemaker_pytorch_xla_multi_worker_enabled": "true"}})
ISOLATED = {"EnableNetworkIsolation": True}
SPOT = {"EnableManagedSpotTraining": True, "StoppingCondition": {"MaxWaitTimeInSeconds": 7200}}
TINY = {"ResourceConfig": {"InstanceType": "ml.t3.medium"}}
ARGUMENTS = "from transformers import TrainingArguments as A\nA({})"
PRETRAINED = "import transformers\ntransformers.AutoModel.from_pretrained('bert-base')"
JOIN = "import torch.distributed as d\nd.init_process_group('gloo'{})"
CSVS = "import glob, pandas as pd\nfiles = glob.glob('/opt/ml/input/data/train/*.csv')\n"
SPAWN = "import os, subprocess\nsubprocess.check_call(f\"python -m torch_xla.distributed.xla_spawn --num_gpus {os.environ['SM_NUM_GPUS']} real.py\", shell=True)"


def needs(text, **more):
    return {"files": {"requirements.txt": text}} | more


@pytest.fixture(scope="module")
def check(module_server):
    module_server.configure('[instance_types."ml.t3.medium"]\nmemory = "1MiB"\n')
    trainer, connection = Trainer(module_server), daemon.find_server(Home(module_server.home))
    for number in range(4):
        trainer.put(f"data/{number}.csv", b"1\n" * 50_000)
    trainer.put("data/big/a.csv", b"1\n" * 150_000)

    def findings(image, script, options):
        options = {"InputDataConfig": [trainer.channel("train", "data/")]} | options
        files = {"train.py": script} | options.pop("files", {})
        request = trainer.request(files=files, image=f"{REGISTRY}/{image}", **options)
        job = {"request": request, "region": "us-east-1", "on_aws": True}
        return connection.call("trainshed", "CheckJob", **job)["review"]

    return findings


# What is found, where, the image, the script, and the rest of the request.
FOUND = [
    ("error missing-module", "train.py:1", OLD_SKLEARN, "import torch", {}),
    ("error missing-module", "train.py:1", NEW_TORCH, "import imp", {}),
    ("error missing-module", "train.py:1", TORCH, "import absent", needs("pandas")),
    ("warning missing-module", "train.py:1", TORCH, "import absent", needs("something-else")),
    ("error version-mismatch", "train.py:1", OLD_SKLEARN, "print(n := 1)", {}),
    ("error script-error", "train.py:1", NEW_TORCH, "print 'old'", {}),
    ("error version-mismatch", "train.py:1", OLD_SKLEARN, "from sklearn.externals import joblib", {}),
    ("error version-mismatch", "train.py:2", HF_4_56, ARGUMENTS.format("evaluation_strategy='no'"), {}),
    ("error version-mismatch", "train.py:2", HF_4_36, ARGUMENTS.format("**{'eval_strategy': 'no'}"), {}),
    ("error version-mismatch", "train.py:2", TORCH, ARGUMENTS.format("no_cuda=True"), needs("transformers==5.0.0")),
    ("error bad-arguments", "train.py:2", HF_4_36, ARGUMENTS.format("epochs=1"), {}),
    ("warning version-mismatch", "train.py:1", OLD_TORCH, "import transformers", needs("transformers==4.10.0")),
    ("error version-mismatch", "requirements.txt:1", OLD_TORCH, "pass", needs("transformers==4.40.0")),
    ("warning dependency-install-failed", "requirements.txt:3", TORCH, "pass", needs(b"\xef\xbb\xbf# ours\r\n\r\nsklearn\r\n")),
    ("warning bad-arguments", "train.py:4", TORCH, "import argparse\np = argparse.ArgumentParser()\np.add_argument('--batch-size')\np.parse_known_args()", {"HyperParameters": {"batch_size": "1"}}),
    ("error input-path-wrong", "train.py:2", TORCH, "import os\nos.path.join(os.environ.get('SM_CHANNEL_TEST'), 'a')", {}),
    ("warning input-path-wrong", "train.py:1", TORCH, "open('data/train.csv')", {}),
    ("error network-unreachable", "train.py:2", HF_4_6, PRETRAINED, ISOLATED),
    ("warning network-unreachable", "train.py:2", TORCH, "import os\nos.system('pip install einops==0.1 timm')", ISOLATED),
    ("warning network-unreachable", "train.py:2", TORCH, "import torchvision\ntorchvision.models.resnet18(pretrained=True)", ISOLATED),
    ("warning checkpoint-missing", "train.py:2", HF_4_6, ARGUMENTS.format("'/tmp', load_best_model_at_end=True"), DDP),
    ("error distributed-misconfigured", "train.py:2", TORCH, JOIN.format(""), TWO),
    ("warning distributed-misconfigured", None, TORCH, "import torch", TWO),
    ("warning host-out-of-memory", "train.py:3", TORCH, CSVS + "pd.concat([pd.read_csv(f) for f in files])", TINY),
    ("warning host-out-of-memory", "train.py:4", TORCH, CSVS + "held = []\nfor f in sorted(files): held.append(pd.read_csv(f).values)", TINY),
    ("warning artifact-too-large", "train.py:2", HF_4_36, ARGUMENTS.format("'/opt/ml/model'"), {}),
    ("warning artifact-too-large", "train.py:2", TORCH, "import torch\nfor n in range(9): torch.save({}, f'/opt/ml/model/{n}.pt')", {}),
    ("warning artifact-too-large", "train.py:2", TORCH, "import pickle\nfor n in range(9): pickle.dump(n, open(f'/opt/ml/model/{n}/a', 'wb'))", {}),
    ("error network-unreachable", "train.py:2", HF_4_6, "import transformers\ntransformers.pipeline('ner', model='bert-base')", ISOLATED),
    ("warning host-out-of-memory", "train.py:2", TORCH, "import csv\nlist(csv.reader(open('/opt/ml/input/data/train/big/a.csv')))", TINY),
    ("error gpu-unavailable", "train.py:2", TORCH, "import torch\ntorch.zeros(1, device='cuda')", {}),
    ("warning missing-module", "train.py:1", TORCH, "from util import load", {"files": {"util.py": "def read(): pass"}}),
    ("warning bad-arguments", "train.py:4", TORCH, "import argparse\np = argparse.ArgumentParser()\np.add_argument('--amp', action='store_true')\np.parse_args()", {"HyperParameters": {"amp": '""'}}),
    ("warning checkpoint-missing", None, TORCH, "pass", SPOT),
    ("error xla-misconfigured", "train.py:2", COMPILER, "def main(): pass\nif __name__ == '__main__': main()", XLA),
    ("error xla-misconfigured", "real.py:1", COMPILER, SPAWN, {"files": {"real.py": "pass"}, **GPU}),
    ("warning xla-misconfigured", "train.py:2", COMPILER, SPAWN, {"files": {"real.py": "def _mp_fn(i): pass"}, **GPU}),
    ("error gpu-unavailable", "train.py:2", TORCH, "import torch\ntorch.nn.Linear(1, 1).to(torch.device('cuda:0'))", {}),
    ("error gpu-unavailable", "train.py:4", TORCH, "import torch\nclass Net(torch.nn.Module): pass\nnet = Net()\nnet.cuda()", {}),
    ("error gpu-unavailable", "train.py:2", HF_4_36, ARGUMENTS.format("'/tmp', fp16=True"), {}),
    ("warning entry-point-invalid", "train.py:2", TORCH, "if __name__ == '__main__':\n def model_fn(d): pass", {}),
    ("warning private-files-shipped", None, TORCH, "pass", {"files": {".git/HEAD": "ref"}}),
    ("warning private-files-shipped", ".env", TORCH, "pass", {"files": {".env": "A=1"}}),
    ("warning private-files-shipped", "train.py:2", TORCH, "\nTOKEN = 'hf_" + "aB" * 17 + "'", {}),
]  # fmt: skip


@pytest.mark.parametrize(("expected", "place", "image", "script", "options"), FOUND)
def test_it_is_found_with_its_line_and_a_fix(check, expected, place, image, script, options):
    (finding,) = check(image, script, options)["findings"]
    assert (f"{finding['severity']} {finding['cause']}", finding["location"]) == (expected, place)
    assert finding["fix"]
    assert "hf_aB" not in json.dumps(finding)


FINE = [
    (TORCH, "import cv2, PIL, yaml, dateutil, jmespath, smdebug, tomllib", {}),
    (TORCH, "import bs4, tokenizers, made_up", needs("beautifulsoup4\ntransformers\npy-made-up")),
    (TORCH, "import subprocess\nsubprocess.check_call(['pip', 'install', 'absent'])\nimport absent", {}),
    (NEW_TORCH, 'type Row = list[int]\nprint(f"{", ".join([])}")', {}),
    (OLD_TORCH, "import torch\ntorch.ones(1).cuda(async=True)", GPU),
    (HF_4_36, ARGUMENTS.format("'/tmp', evaluation_strategy='no', fp16=True"), GPU),
    (HF_4_36, ARGUMENTS.format("'/tmp', eval_strategy='no'"), needs("transformers>=4.41")),
    (HF_4_36, ARGUMENTS.format("'/opt/ml/model', save_total_limit=1"), {}),
    (HF_4_11, ARGUMENTS.format("'/tmp', load_best_model_at_end=True"), DDP),
    (HF_4_6, ARGUMENTS.format("'/tmp', load_best_model_at_end=True"), {}),
    (HF_4_6, PRETRAINED, {}),
    (HF_4_6, PRETRAINED, {"files": {"bert-base/config.json": "{}"}, **ISOLATED}),
    (HF_4_6, ARGUMENTS.format("'results'") + "\n" + PRETRAINED.replace("bert-base", "results"), ISOLATED),
    (TORCH, "import subprocess\nsubprocess.check_call('torchrun -m real --config a.py', shell=True)", {"files": {"a.py": "from . import b"}}),
    (TORCH, JOIN.format(""), DDP),
    (TORCH, "import json, os\nhosts = json.loads(os.environ['SM_HOSTS'])\n" + JOIN.format(", rank=hosts.index(os.environ['SM_CURRENT_HOST']), world_size=len(hosts)"), TWO),
    (TORCH, "import os\nos.environ.update(RANK=os.environ['SM_CURRENT_HOST'][-1], WORLD_SIZE='2')\n" + JOIN.format(""), TWO),
    (TORCH, "import pandas as pd\nsums = [pd.read_csv(f'/opt/ml/input/data/train/{n}.csv').sum() for n in (0, 1, 2, 3)]", TINY),
    (TORCH, CSVS + "[pd.read_csv(f, chunksize=9) for f in files]", TINY),
    (TORCH, "import torch\nif torch.cuda.is_available(): torch.ones(1).cuda()", {}),
    (TORCH, "import torch\ntorch.ones(1).cuda()", GPU),
    (COMPILER, "from real import *", {"files": {"real.py": "def _mp_fn(i): pass"}, **XLA}),
    (TORCH, "pass", {"files": {".env.example": "", "a.py": "'AKIAIOSFODNN7EXAMPLE'"}}),
]  # fmt: skip


@pytest.mark.parametrize(("image", "script", "options"), FINE)
def test_a_sound_job_gets_no_finding(check, image, script, options):
    assert check(image, script, options)["findings"] == []


@pytest.mark.parametrize(
    ("script", "skipped"),
    [
        ("x = " + "-" * 20_000 + "1", "nested too deeply"),
        ("#" * 2_000_000, "too large"),
        ("x = 0\n" * 60_000, "too large to follow"),
        ("a = [1] * 9\n" + "".join(f"def f{n}():\n" + f" f{n + 1}()\n" * 4 for n in range(20)) + "f0()", "too large to follow"),
    ],
    ids=["nested", "large", "long", "branching"],
)  # fmt: skip
def test_a_program_past_a_limit_is_skipped_by_name(check, script, skipped):
    review = check(TORCH, script, {})
    assert review["findings"] == []
    assert skipped in review["skipped"][0]


NAMES = st.sampled_from([
    *("a", "b", "os.environ", "sys.argv", "p", "p.add_argument", "p.parse_args", "os.path.join"),
    *("dict", "vars", "getattr", "setattr", "super", "Path", "os.system", "open", "f", "C", "map"),
    *("'--x'", "'/opt/ml/input/data/train'", "'{} %s'", "''", "0", "None", "[]", "{}", "()", "b'x'"),
])  # fmt: skip
FORMS = [
    *("({})({})", "({})({}, {})", "({})(*{}, **{})", "({})[{}]", "({}) + ({})", "({}) % ({})"),
    *("[{}, {}]", "{{{}: {}}}", "({}) in ({})", "({}) or ({})", "[{} for a in ({}) if ({})]"),
    *(f"({{}}).{name}({{}})" for name in ("update", "append", "pop", "join", "format", "get")),
    *("({})('--x', default={}, nargs={})", "({})[{}:{}]", "({}) / ({})", "({}) < ({})"),
]
EXPRESSIONS = st.recursive(
    NAMES,
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=9,
)
STATEMENTS = ["a = {}", "b = {}", "a += {}", "a, b = {}", "({})[{}] = {}", "({}).x = {}", "{}"]
STATEMENTS += ["if {}: a = {}", "for b in {}: {}", "del ({})[{}]", "with ({}) as b: {}"]
LINES = st.builds(str.format, st.sampled_from(STATEMENTS), EXPRESSIONS, EXPRESSIONS, EXPRESSIONS)
START = """
import argparse, os, sys
from pathlib import Path
p, a, b = argparse.ArgumentParser(), [1], {"k": 1}
def f(x=1, *rest, **named): return x
class C:
    def __init__(self, x=None): self.x = x
"""


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(LINES, min_size=8, max_size=12))
def test_any_valid_program_can_be_followed(check, lines):
    script = START + "\n".join([*lines, "p.parse_args()"])
    assert check(TORCH, script, {})["skipped"] == []
