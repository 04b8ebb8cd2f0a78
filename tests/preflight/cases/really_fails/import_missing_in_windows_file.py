"""A byte order mark and CRLF line endings don't shift the line number."""

# /// job
# bom = ["train.py"]
# crlf = ["train.py"]
# ///

import absent  # finds: error missing-module
