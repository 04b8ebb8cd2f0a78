"""The channel holds train.csv, not Train.csv."""

import os
import pathlib

folder = pathlib.Path(os.environ["SM_CHANNEL_TRAIN"])
(folder / "Train.csv").read_text()  # finds: error input-path-wrong
