"""A new requirement might bring the module, so this is only a warning."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import absent  # finds: warning missing-module
