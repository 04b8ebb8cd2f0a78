"""The script gives the variable a default."""

import os

os.environ.setdefault("SM_CHANNEL_TEST", "/tmp")
os.listdir(os.environ["SM_CHANNEL_TEST"])
