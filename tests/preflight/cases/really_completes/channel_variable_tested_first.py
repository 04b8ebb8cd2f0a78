"""The script reads the variable only if it is set."""

import os

if "SM_CHANNEL_TEST" in os.environ:
    os.environ["SM_CHANNEL_TEST"]
