"""A job whose entry point exits with 0 after a child crashed is Completed, and says so."""

import platform
import re
from inspect import cleandoc

import pytest
from support.explaining import explain
from support.jobs import UNCHECKED

GO_ON = "\necho 'epoch 9 loss 0.1'; echo Training complete; echo w > /opt/ml/model/weights\n"
SAVE = "\nopen('/opt/ml/model/weights', 'w').write('w')\n"
RAISES = cleandoc("""
    print('epoch 1 loss 0.5')
    raise ValueError('boom')
""")
SEGFAULTS = cleandoc("""
    import ctypes
    ctypes.string_at(0)
""")
IS_KILLED = cleandoc("""
    import os
    os.kill(os.getpid(), 9)
""")
# The launcher holds a pidfd for each process that it has seen.
AWAIT_WATCH = """
import glob, os, time
def is_watched(pid):
    for info in glob.glob("/proc/1/fdinfo/*"):
        try:
            if f"Pid:\\t{pid}\\n" in open(info).read():
                return True
        except OSError:
            pass
def await_watch(pid):
    while not is_watched(pid):
        time.sleep(0.01)
"""
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def start(trainer, files):
    return trainer.start(entry=next(iter(files)), files=files, **UNCHECKED)


def shell(command, child):
    return {"run.sh": command + GO_ON, "child.py": child}


def assert_reported(job, cause, says, location=None):
    finding = explain(job.trainer.server, job.wait("Completed").name)[0]
    assert (finding["cause"], finding["severity"]) == (cause, "warning"), job.log()
    assert "crashed in this Completed job" in finding["summary"]
    assert says in finding["summary"]
    assert finding["location"] == location
    assert any(finding["summary"] in line for line in job.lines()), job.log()


def test_a_crash_that_a_wrapper_hid_is_reported_whatever_follows_it(trainer):
    worker = cleandoc("""
        import multiprocessing as mp
        p = mp.Process(target=lambda: 1 / 0)
        p.start()
        p.join()
        print('epoch 9 loss 0.1')
    """)
    cases = [
        (shell("python child.py | tee log", RAISES), "script-error", "boom", "child.py:2"),
        (shell("python child.py >log 2>&1", "import cv9"), "missing-module", "cv9", "child.py:1"),
        (shell("python child.py", SEGFAULTS), "script-error", "native code", "child.py:2"),
        (shell("python child.py", "import os; os.abort()"), "script-error", "Abort", "child.py:1"),
        (shell("python child.py 2>/dev/null", "def ("), "script-error", "Syntax", "child.py:1"),
        (shell("python child.py", IS_KILLED), "host-out-of-memory", "signal 9"),
        (shell("bash -c 'python child.py; :'", IS_KILLED), "host-out-of-memory", "signal 9"),
        ({"main.py": worker + SAVE}, "script-error", "ZeroDivisionError", "main.py:2"),
    ]
    jobs = [start(trainer, files) for files, *_ in cases]
    for job, (_, *expected) in zip(jobs, cases, strict=True):
        assert_reported(job, *expected)
    assert "child.py crashed" in trainer.server.cli("show", jobs[0].name).stdout
    saved_log = trainer.server.cli("logs", jobs[1].name).stdout
    (finding,) = explain(trainer.server, "-", input=saved_log)
    assert (finding["cause"], finding["file"], finding["line"]) == ("missing-module", "child.py", 1)


@pytest.mark.skipif(KERNEL < (6, 15), reason="the kernel can't say how another's child ended")
def test_a_killed_child_is_reported_though_nothing_was_printed(trainer):
    parent = cleandoc("""
        import subprocess, sys
        subprocess.run([sys.executable, 'child.py'])
    """)
    child = AWAIT_WATCH + "await_watch(os.getpid())\n" + IS_KILLED
    job = start(trainer, {"main.py": parent + SAVE, "child.py": child})
    assert_reported(job, "host-out-of-memory", "signal 9")


def test_a_hidden_crash_that_left_no_model_is_an_error(trainer):
    job = start(trainer, {"run.sh": "python child.py 2>/dev/null; :", "child.py": RAISES}).wait()
    found = [(each["cause"], each["severity"]) for each in explain(trainer.server, job.name)]
    assert found == [("script-error", "error"), ("model-not-saved", "warning")]


def test_what_healthy_jobs_do_to_their_processes_is_no_crash(trainer):
    script = """
import subprocess, traceback
try: 1 / 0
except ZeroDivisionError: traceback.print_exc()
subprocess.run("python -c 'import apex' 2>/dev/null; yes | head -1; false", shell=True)
stopped, left_running = (subprocess.Popen(["sleep", "999"]) for _ in range(2))
stopped.terminate(); stopped.wait()
print("epoch 9 loss 0.1")
"""
    if KERNEL >= (6, 15):
        script = AWAIT_WATCH + script + "await_watch(left_running.pid)"
    job = start(trainer, {"main.py": script + SAVE}).wait()
    assert explain(trainer.server, job.name) == []
