"""list() keeps every row of a large file."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# memory = "1MiB"
# data = { "big/a.csv" = 300_000 }
# ///

import csv

list(csv.reader(open("/opt/ml/input/data/train/big/a.csv")))  # finds: warning host-out-of-memory
