"""A shell command makes the folder."""

import os

os.system("mkdir /opt/ml/input/data/more")
os.listdir("/opt/ml/input/data/more")
