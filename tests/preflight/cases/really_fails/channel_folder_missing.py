"""The channel is named train, not training."""

import os

os.listdir("/opt/ml/input/data/training")  # finds: error input-path-wrong
