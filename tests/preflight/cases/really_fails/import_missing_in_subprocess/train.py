"""The failing import is in a checked subprocess, which a hyperparameter names."""

# /// job
# hyperparameters = { script = '"real.py"' }
# ///

import subprocess
import sys

subprocess.check_call([sys.executable, sys.argv[2]])
