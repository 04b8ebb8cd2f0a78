"""Pre-flight against the truth: what it stops really fails, and what only looks doomed runs."""

import sys

import pytest
from support.explaining import explain
from support.jobs import UNCHECKED, Trainer, merged
from support.wheels import wheel

ISOLATED = {"EnableNetworkIsolation": True}
PARSER = "import argparse\np = argparse.ArgumentParser()\n"


def given(**hyperparameters):
    return {"HyperParameters": hyperparameters}


def request_for(trainer, script, options):
    trainer.put("data/train.csv", b"a\n1\n")
    options = {"InputDataConfig": [trainer.channel("train", "data/")]} | options
    files = {"train.py": script} | options.pop("files", {})
    return trainer.request(files=files, **options)


# The cause, its place, the script, and the rest of the request.
DOOMED = [
    ("missing-module", "train.py:2", "import os\nimport absent", {}),
    ("missing-module", "a/b.py:1", "import a", {"files": {"a/__init__.py": "from . import b", "a/b.py": "import absent"}}),
    ("missing-module", "train.py:1", "import a.c", {"files": {"a/__init__.py": ""}}),
    ("missing-module", "train.py:1", "from .util import x", {"files": {"util.py": "x = 1"}}),
    ("missing-module", "train.py:3", "import sys\ndef main():\n import absent\ntry: main()\nexcept Exception as e:\n print(repr(e)); raise", {}),
    ("missing-module", "train.py:4", PARSER + "p.add_argument('--fast', type=int)\nif p.parse_args().fast: import absent", given(fast="1")),
    ("missing-module", "real.py:1", "import subprocess, sys\nsubprocess.check_call([sys.executable, sys.argv[2]])", {"files": {"real.py": "import absent"}, **given(script='"real.py"')}),
    ("missing-module", "train.py:1", "import absent", {"entry": "run.sh", "files": {"run.sh": "#!/bin/sh\nset -e\npython train.py\necho done"}}),
    ("missing-module", "train.py:2", b"\xef\xbb\xbf\r\nimport absent\r\n", {}),
    ("script-error", "train.py:2", "x = 1\nif x\n  pass", {}),
    ("script-error", "util.py:1", "import util", {"files": {"util.py": "return 1"}}),
    ("entry-point-invalid", "main.py", "pass", {"entry": "main.py"}),
    ("entry-point-invalid", "run.sh:1", "", {"entry": "run.sh", "files": {"run.sh": b"#!/bin/sh\r\ntrue\r\n"}}),
    ("bad-arguments", "train.py:3", PARSER + "p.parse_args()", given(epochs="1")),
    ("bad-arguments", "train.py:3", PARSER + "p.add_argument('--data', required=True)\np.parse_known_args()", {}),
    ("bad-arguments", "train.py:3", PARSER + "p.add_argument('--steps', type=int)\np.parse_args()", given(steps="1e3")),
    ("bad-arguments", "train.py:3", PARSER + "p.add_argument('--optim', choices=['a', 'b'])\np.parse_args()", given(optim='"c"')),
    ("bad-arguments", "train.py:4", PARSER + "p.add_argument('--amp', action='store_true')\np.parse_args()", given(amp="true")),
    ("bad-arguments", "train.py:2", "import os\nos.environ['SM_HP_EPOCHS']", {}),
    ("input-path-wrong", "train.py:2", "from os import environ as e\nfor c in ('train', 'test'): e[f'SM_CHANNEL_{c.upper()}']", {}),
    ("input-path-wrong", "train.py:2", "import os\nos.listdir('/opt/ml/input/data/training')", {}),
    ("input-path-wrong", "train.py:2", "import os, pathlib\n(pathlib.Path(os.environ['SM_CHANNEL_TRAIN']) / 'Train.csv').read_text()", {}),
    ("input-path-wrong", "train.py:3", "import os, pandas\nos.system('mkdir -p /tmp/x')\npandas.read_csv(os.environ['SM_CHANNEL_TRAIN'])", {}),
    ("network-unreachable", "requirements.txt:2", "pass", {"files": {"requirements.txt": "joblib\nabsent-package"}, **ISOLATED}),
    ("dependency-install-failed", "requirements.txt:1", "pass", {"files": {"requirements.txt": "joblib=1.0"}}),
]  # fmt: skip


@pytest.mark.parametrize(("cause", "place", "script", "options"), DOOMED)
def test_a_doomed_job_ends_before_it_runs(server, trainer, cause, place, script, options):
    job = trainer.submit(request_for(trainer, script, options)).wait("Failed")
    assert "Training" not in job.phases
    assert job.reason.startswith(f"ClientError: {cause}: ")
    assert f"({place})" in job.reason
    assert "TRAINSHED_PREFLIGHT" in job.log()
    assert explain(server, job.name)[0]["location"] == place
    # pip would spend a while on trying again.
    truth = merged(UNCHECKED, {"Environment": {"PIP_RETRIES": "0"}})
    really = trainer.submit(request_for(trainer, script, options | truth)).wait("Failed")
    assert "Training" in really.phases


LOOKS_DOOMED = [
    ("try: import absent\nexcept ImportError: absent = None\nif absent: import other", {}),
    ("ok = False\ntry:\n import absent\n ok = True\nexcept Exception: pass\nif ok: import absent.more", {}),
    ("import contextlib\nwith contextlib.suppress(ImportError): import absent", {}),
    ("from typing import TYPE_CHECKING\nif TYPE_CHECKING: import absent\ndef model_fn(): import absent", {}),
    ("import importlib.util as u\nif u.find_spec('absent'): import absent", {}),
    (PARSER + "p.add_argument('--fast', type=int, default=0)\nif p.parse_args().fast: import absent", {}),
    ("import sys, time\nif time.time(): sys.exit()\nimport absent", {}),
    ("import random\ndef f():\n if random.random() < 2: return\n import absent\nf()", {}),
    ("open('made.py', 'w').close()\nimport importlib; importlib.invalidate_caches()\nimport made", {}),
    ("import sys, os\nsys.path.append(os.path.dirname(os.path.abspath(__file__)) + '/lib')\nimport util", {"files": {"lib/util.py": ""}}),
    ("import sys, types\nsys.modules['made'] = types.ModuleType('made')\nimport made", {}),
    ("seen = []\nfor n in range(3):\n if seen: open('/opt/ml/input/data/train/b', 'w')\n seen.append(n)\nopen('/opt/ml/input/data/train/b')", {}),
    ("import os\nos.system('mkdir /opt/ml/input/data/more')\nos.listdir('/opt/ml/input/data/more')", {}),
    ("import os\nos.environ.setdefault('SM_CHANNEL_TEST', '/tmp')\nos.listdir(os.environ['SM_CHANNEL_TEST'])", {}),
    ("import os\nif 'SM_CHANNEL_TEST' in os.environ: os.environ['SM_CHANNEL_TEST']", {}),
    (PARSER + "for n in 'a b'.split(): p.add_argument('--' + n + '_size')\np.parse_args()", given(a_size="1", b_s="2")),
    (PARSER + "import sys\nsys.argv = sys.argv[:1]\np.parse_args()", given(epochs="1")),
    (PARSER + "a = p.add_argument('--data', required=True)\na.required = False\np.parse_args()", {}),
    (PARSER + "import functools\nfunctools.partial(p.add_argument, type=int)('--epochs')\np.parse_args()", given(epochs="1")),
    (PARSER + "p.add_argument('--on', type=int, default=1)\na = p.parse_args()\nvars(a).update(on=0)\nif a.on: import absent", {}),
    ("import dataclasses\n@dataclasses.dataclass\nclass C:\n fast: bool = True\nif C(False).fast: import absent", {}),
    ("class A:\n def go(self): import absent\nclass B(A):\n def go(self): pass\n def run(self): self.go()\nB().run()", {}),
    ("pass", {"files": {"requirements.txt": "joblib", "unused.py": "print 'old'"}, **ISOLATED}),
    ("import absent", {"entry": "run.sh", "files": {"run.sh": "#!/bin/sh\npython train.py || echo skipped"}}),
    (PARSER + "p.add_argument('--epochs'); p.add_argument('--to', nargs=3)\np.parse_args()", {"entry": "run.sh", "files": {"run.sh": "#!/bin/bash\nset -e\ncd /tmp\ncd -\npython /opt/ml/code/train.py --epochs 2 > /tmp/log 2>&1\npython /opt/ml/code/train.py --to {1..3}\npython train.py --epochs a#b"}}),
    ("import os\nos.environ['RANK']", {"entry": "run.sh", "files": {"run.sh": '#!/bin/bash\n: "${RANK:=0}"\nexport RANK\npython train.py'}}),
    ("import functools, subprocess\nsh = functools.partial(subprocess.run, shell=True)\nsh('cd /opt/ml/input/data/train; touch b')\nopen('/opt/ml/input/data/train/b')", {}),
    ("import os, shutil, sqlite3\nos.chdir('/opt/ml/input/data/train')\nshutil.copy('train.csv', 'b')\nsqlite3.connect('c').execute('vacuum')\nopen('b'), open('c')", {}),
    ("import subprocess\nsubprocess.run(['python', 'other.py'])", {"files": {"other.py": "import absent"}}),
]  # fmt: skip


@pytest.mark.parametrize(("script", "options"), LOOKS_DOOMED)
def test_a_job_that_only_looks_doomed_completes(trainer, script, options):
    trainer.submit(request_for(trainer, script, options)).wait("Completed")


def test_a_package_that_the_script_installs_is_no_error(trainer, tmp_path):
    name = wheel(tmp_path)
    files = {f"w/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    script = f"os.system('pip install --no-index -f w {name}')\nimport {name}"
    assert "missing-module" not in trainer.run(script, files=files, **ISOLATED).log()


def test_a_warning_opens_the_log_and_the_job_still_runs(server, trainer):
    script = PARSER + "p.add_argument('--fp16', type=bool)\nprint(p.parse_args())\nexit(1)"
    job = trainer.submit(request_for(trainer, script, given(fp16="false"))).wait("Failed")
    assert job.lines()[0].startswith("[trainshed] bad-arguments  (warning, likely) --fp16 is given")
    assert "Namespace(fp16=True)" in job.lines()
    assert [f["location"] for f in explain(server, job.name) if f["severity"] == "warning"] == [
        "train.py:3"
    ]


def test_a_doomed_job_does_not_wait_for_its_turn(new_server):
    trainer = Trainer(new_server("[limits]\nmax_running_jobs = 1\n"))
    running = trainer.start("sleep_forever()").wait_for_line()
    assert "Pending" not in trainer.run("import absent", "Failed").phases
    running.stop()
    trainer.run("pass")


def test_the_traced_arguments_are_those_that_the_script_gets(trainer):
    values = given(n="1e3", a="true", none="null", xs='[1, "a"]', d='{"b": 1, "a": 2}', s="bare")
    argv = trainer.run("report(argv=sys.argv[1:])", **values).reported()["argv"]
    script = f"if sys.argv[1:] == {argv!r}: import absent"
    assert "Training" not in trainer.run(script, "Failed", **values).phases


def test_nothing_of_the_script_is_executed(trainer, tmp_path):
    marker = tmp_path / "ran"
    trainer.run(f"open({str(marker)!r}, 'w')\nimport os\nos.environ['SM_CHANNEL_X']", "Failed")
    trainer.run(f"os.system('{sys.executable} -V > {marker}')\nimport os.absent", "Failed")
    assert not marker.exists()
