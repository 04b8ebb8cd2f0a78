"""chunksize reads each file in pieces."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# memory = "1MiB"
# data = { "0.csv" = 100_000, "1.csv" = 100_000, "2.csv" = 100_000, "3.csv" = 100_000 }
# ///

import glob

import pandas as pd

files = glob.glob("/opt/ml/input/data/train/*.csv")
[pd.read_csv(file, chunksize=9) for file in files]
