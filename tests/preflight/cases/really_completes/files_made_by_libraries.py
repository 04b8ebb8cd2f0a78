"""Library calls make both files, after a change of folder."""

import os
import shutil
import sqlite3

os.chdir("/opt/ml/input/data/train")
shutil.copy("train.csv", "b")
sqlite3.connect("c").execute("vacuum")
open("b"), open("c")
