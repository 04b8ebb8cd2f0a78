"""A subprocess that is started through functools.partial makes the file."""

import functools
import subprocess

sh = functools.partial(subprocess.run, shell=True)
sh("cd /opt/ml/input/data/train; touch b")
open("/opt/ml/input/data/train/b")
