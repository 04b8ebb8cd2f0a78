"""read_csv is given the channel's folder, which the mkdir doesn't change."""

import os

import pandas

os.system("mkdir -p /tmp/x")
pandas.read_csv(os.environ["SM_CHANNEL_TRAIN"])  # finds: error input-path-wrong
