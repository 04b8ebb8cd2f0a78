"""Only a sum is kept from each file."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# memory = "1MiB"
# data = { "0.csv" = 100_000, "1.csv" = 100_000, "2.csv" = 100_000, "3.csv" = 100_000 }
# ///

import pandas as pd

sums = [pd.read_csv(f"/opt/ml/input/data/train/{n}.csv").sum() for n in (0, 1, 2, 3)]
