"""The subprocess fails, but the script doesn't check its status."""

import subprocess

subprocess.run(["python", "other.py"])
