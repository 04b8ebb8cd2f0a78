"""torchrun runs the module, and a.py is only that module's argument."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import subprocess

subprocess.check_call("torchrun -m real --config a.py", shell=True)
