"""The list keeps the data of every file."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# memory = "1MiB"
# data = { "0.csv" = 100_000, "1.csv" = 100_000, "2.csv" = 100_000, "3.csv" = 100_000 }
# ///

import glob

import pandas as pd

files = glob.glob("/opt/ml/input/data/train/*.csv")
held = []
for file in sorted(files):
    held.append(pd.read_csv(file).values)  # finds: warning host-out-of-memory
