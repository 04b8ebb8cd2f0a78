"""The shell script gives RANK a default as it expands it."""

# /// job
# entry_point = "run.sh"
# ///

import os

os.environ["RANK"]
